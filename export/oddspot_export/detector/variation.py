"""Altered copies of good views: shifted ones are still good, blemished ones are not."""

import math

import numpy as np

from oddspot.frames import Array, resize

MAX_SHIFT = 0.04  # of the view's side
# A blemish. Lengths are in the view's pixels, and levels run from 0 to 1.
PLACE = 0.2, 0.8  # shares of the view, where the part most likely is
HALF_LENGTH = 3, 22
THINNEST = 0.7  # half of its breadth, which goes up to half of its length
SOFT_EDGE = 1.5
GRAIN_CELLS, GRAIN_STRENGTH = 20, 0.3  # the noise that makes its outline ragged and its level uneven
PASTED_SHARE, PASTE_REACH = 0.4, 25  # these have the product's own texture, as a dent or a misplaced piece has
CONTRAST = 0.08, 0.4  # of the others: faint to plain, since a gross one would be found anyway
TINT = 0.04


def shifted(views: Array, rng: np.random.Generator) -> Array:
    """Moved by whole pixels, which blurs nothing. A few frames cannot show every position that a part may take."""
    height, width = views.shape[2:]
    down, across = (max(1, round(MAX_SHIFT * side)) for side in (height, width))
    top, left = rng.integers(2 * down + 1), rng.integers(2 * across + 1)
    padded = np.pad(views, ((0, 0), (0, 0), (down, down), (across, across)), "reflect")
    return np.ascontiguousarray(padded[:, :, top : top + height, left : left + width])


def blemished(view: Array, rng: np.random.Generator) -> Array:
    """A [1, 3, h, w] view with one ragged spot or streak: darker, lighter, or pasted from elsewhere in it."""
    cover, grain = _ragged_ellipse(view.shape[2], view.shape[3], rng)
    if rng.random() < PASTED_SHARE:
        flipped = np.flip(view, int(rng.integers(2, 4))) if rng.random() < 0.5 else view
        other = np.roll(flipped, tuple(rng.integers(-PASTE_REACH, PASTE_REACH + 1, 2)), (2, 3))
    else:
        in_colour = np.ptp(view, axis=1).max() > 0
        tint = rng.normal(0, TINT, (1, 3, 1, 1)).astype(np.float32) * in_colour
        step = (-1) ** int(rng.integers(2)) * rng.uniform(*CONTRAST)
        other = np.clip(view + step * (1 + GRAIN_STRENGTH * grain) + tint, 0, 1)
    return np.asarray(view + (other - view) * cover, np.float32)


def _ragged_ellipse(height: int, width: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """How far it covers each pixel, from 0 to 1; and the noise that bent it."""
    y, x = np.indices((height, width), np.float32)
    y, x, angle = y - rng.uniform(*PLACE) * height, x - rng.uniform(*PLACE) * width, rng.uniform(0, math.pi)
    length = rng.uniform(*HALF_LENGTH)
    breadth = math.exp(rng.uniform(math.log(THINNEST), math.log(length)))
    grain = resize(rng.standard_normal((GRAIN_CELLS, GRAIN_CELLS, 1), np.float32), height, width)[..., 0]
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle) + grain
    inside = 1 - np.hypot(along / length, across / breadth)
    return np.clip(inside * max(breadth / SOFT_EDGE, SOFT_EDGE), 0, 1), grain
