"""Drawn flaws, from which a fit learns what damage does to its features. Each is a shape and a filling.

Lengths are in the view's pixels, and levels run from 0 to 1. The challenge's spots share nothing with these.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from oddspot.frames import Array, resize

FLAWS = 4  # on one view, since the backbone's time goes by views
SMALLEST, LARGEST = 1.2, 0.14  # half of a flaw's length: in pixels, and as a share of the view's side
MAX_ELONGATION = 5
RAGGED = 0.3  # how far an outline strays from an ellipse
CRACK_SHARE = 0.25
CRACK_BREADTH, CRACK_BEND = (0.35, 1.4), 0.35  # half of it; and as a share of half of its length
CONTRAST = 0.07, 0.5  # faint to plain: a gross flaw would be found anyway
DARKER_SHARE = 0.6
TINT = 0.25  # beside the change of brightness
SLIP = 2, 7  # how far a dent moves the surface
VISIBLE = 0.08  # a pixel that changes this much is surely part of a flaw
ANYWHERE = 0.25  # of the flaws: the others go where the part and its edges are
COARSE = 4  # pixels to a block, when looking for those

type Filling = Callable[[_Site, np.random.Generator], Array]


class _Site:
    """A square of a [3, h, w] view, cut off where that ends."""

    def __init__(self, view: Array, y: int, x: int, reach: int) -> None:
        self.view = view
        self.rows = np.arange(max(0, y - reach), min(view.shape[1], y + reach + 1))
        self.columns = np.arange(max(0, x - reach), min(view.shape[2], x + reach + 1))
        self.box = np.s_[..., self.rows[0] : self.rows[-1] + 1, self.columns[0] : self.columns[-1] + 1]
        self.pixels = view[self.box]
        self.y, self.x = (self.rows - y)[:, None], self.columns - x
        self.in_colour = bool(np.ptp(self.pixels, axis=0).any())

    def beside(self, down: int, across: int) -> Array:
        _, height, width = self.view.shape
        return self.view[:, (self.rows + down)[:, None] % height, (self.columns + across) % width]

    def grain(self, cells: int, rng: np.random.Generator) -> Array:
        """Smooth noise with about this many bumps along a side."""
        return resize(rng.standard_normal((cells, cells, 1), np.float32), *self.pixels.shape[1:])[..., 0]

    def tint(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((3, 1, 1)) * self.in_colour


def flawed(view: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A copy of a [3, h, w] view with some flaws; and [h, w], how much each pixel has to teach about them."""
    marked, marks = view.copy(), np.zeros(view.shape[1:], np.float32)
    largest = LARGEST * math.sqrt(marks.size)
    for y, x in _places(view, rng):
        is_crack = rng.random() < CRACK_SHARE
        length = _log_uniform(SMALLEST * (3 if is_crack else 1), largest * (1.5 if is_crack else 1), rng)
        site = _Site(marked, y, x, math.ceil(length * (1 + RAGGED)) + 1)
        shape, fillings = (_crack, (_painted,)) if is_crack else (_blot, _FILLINGS)
        change = shape(site, length, rng) * (fillings[rng.integers(len(fillings))](site, rng).clip(0, 1) - site.pixels)
        marked[site.box] += change
        visible = np.square((np.abs(change).max(0) / VISIBLE).clip(0, 1))
        # Large flaws count for more than small ones, but far less than their area.
        marks[site.box] += visible / (visible.sum() + 2) ** 0.75
    return marked, marks


def _places(view: Array, rng: np.random.Generator) -> list[list[int]]:
    blocks = view[:, COARSE // 2 :: COARSE, COARSE // 2 :: COARSE]
    border = np.concatenate([blocks[:, 0], blocks[:, -1], blocks[:, :, 0], blocks[:, :, -1]], 1)
    apart = np.abs(blocks - np.median(border, 1)[:, None, None]).max(0)
    interest = (apart + ndimage.morphological_gradient(blocks.mean(0), 3)).astype(float).ravel() + 1e-6
    chosen = rng.choice(len(interest), FLAWS, p=(1 - ANYWHERE) * interest / interest.sum() + ANYWHERE / len(interest))
    corners = np.stack(np.divmod(chosen, blocks.shape[2]), 1) * COARSE
    return list(np.minimum(corners + rng.integers(COARSE, size=corners.shape), np.array(view.shape[1:]) - 1).tolist())


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return math.exp(math.log(low) + rng.random() * math.log(high / low))


def _axes(site: _Site, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each pixel's place along a random direction, and across it."""
    angle = rng.uniform(0, math.pi)
    return site.x * math.cos(angle) + site.y * math.sin(angle), site.y * math.cos(angle) - site.x * math.sin(angle)


def _blot(site: _Site, length: float, rng: np.random.Generator) -> Array:
    """How far a ragged ellipse covers each pixel. Its edge is sharp or soft."""
    (along, across), breadth = _axes(site, rng), max(1, length / _log_uniform(1, MAX_ELONGATION, rng))
    inside = 1 - np.hypot(along / length, across / breadth) + RAGGED * site.grain(5, rng).clip(-1, 1)
    return np.asarray((inside * _log_uniform(1.5, max(2, 1.5 * breadth), rng)).clip(0, 1))


def _crack(site: _Site, length: float, rng: np.random.Generator) -> Array:
    """Likewise a thin line that wanders."""
    along, across = _axes(site, rng)
    bend = rng.uniform(0, CRACK_BEND) * length * np.sin(along / length * rng.uniform(1, 4)) * np.abs(along) / length
    off = np.abs(across - bend + rng.random() * site.grain(max(2, round(length / 2)), rng))
    return np.asarray((_log_uniform(*CRACK_BREADTH, rng) + 0.5 - off).clip(0, 1) * (length - np.abs(along)).clip(0, 1))


def _step(site: _Site, rng: np.random.Generator) -> float:
    """Darker or brighter, whichever way there is room."""
    size, level = _log_uniform(*CONTRAST, rng), site.pixels.mean()
    return -size if level > 1 - size or (level > size and rng.random() < DARKER_SHARE) else size


def _painted(site: _Site, rng: np.random.Generator) -> Array:
    return np.asarray(site.pixels + _step(site, rng) * (1 + RAGGED * site.grain(8, rng) + TINT * site.tint(rng)))


def _stained(site: _Site, rng: np.random.Generator) -> Array:
    return np.asarray(site.pixels * np.exp(1.5 * _step(site, rng) * (1 + 2 * TINT * site.tint(rng))))


def _foreign(site: _Site, rng: np.random.Generator) -> Array:
    """Matter with a colour and a grain of its own."""
    grain = rng.uniform(0, CONTRAST[1] / 2) * site.grain(int(rng.integers(4, 20)), rng)
    return np.asarray(rng.random() + grain + TINT / 2 * site.tint(rng))


def _misplaced(site: _Site, rng: np.random.Generator) -> Array:
    """The product's own surface, from anywhere."""
    other = site.beside(*rng.integers(site.view.shape[1:]).tolist())
    return np.flip(other, int(rng.integers(1, 3))) if rng.random() < 0.5 else other


def _dented(site: _Site, rng: np.random.Generator) -> Array:
    return site.beside(*(rng.integers(*SLIP, 2) * rng.choice([-1, 1], 2)).tolist())


def _bitten(site: _Site, rng: np.random.Generator) -> Array:
    """The darkest or the brightest colour nearby: a piece of the part is missing, or is where the belt should be."""
    colours = site.pixels.reshape(3, -1)
    order = np.argsort(colours.sum(0))
    return np.asarray(colours[:, order[int(rng.choice([0.05, 0.95]) * len(order))], None, None])


def _worn(site: _Site, rng: np.random.Generator) -> Array:
    """Smoother than it was, or rougher."""
    if rng.random() < 0.5:
        return np.asarray(ndimage.uniform_filter(site.pixels, (1, 7, 7)))
    return np.asarray(site.pixels + _step(site, rng) / 2 * site.grain(max(2, len(site.rows) // 2), rng))


_FILLINGS: tuple[Filling, ...] = _painted, _stained, _foreign, _misplaced, _dented, _bitten, _worn
