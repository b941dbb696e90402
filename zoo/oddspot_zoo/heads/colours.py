"""The main colours of a view, and how they stand to each other. Its feature is blocks of the pixels.

A backbone all but ignores a part that is evenly darker or of another hue. A lamp moves all colours together, which the
disturbed copies show, so one that moves alone stands out. With t the logarithm of a block's three levels:

    w = each block's share in each of a few usual colours, by its nearness to them
    c = for each usual colour, the mean of t weighted by w
    distance = |V (c - m)|                        V whitens

That is one term among several, which would dilute it. So there is also a veto, where the colours' brightness fits
neither a change of lamp nor one of gamma, or where their hues fit no change of white balance. Lamp and gamma are tried
one at a time, since both at once can look just like a darker part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells
from oddspot_zoo.heads.interface import Evidence, Oddness

COLOURS = 6
BLOCKS, ROUNDS = 4000, 8  # of k-means, which finds the usual colours
BLACK, BRIGHTEST = 0.04, 4.0  # added to a level, or noise would swamp the darkest; and a limit for 16-bit frames
MIN_REACH = 0.2  # how far a usual colour draws blocks to itself: further than a lamp moves them
MIN_VARIATION = 0.005  # of a colour: half a percent is nothing, however steady the good frames are

BRIGHTNESS = np.kron(np.full((3, 1), 1 / 3), np.eye(COLOURS))  # of each colour, from c
HUES = np.kron(np.array([[1, -1, 0], [1, 1, -2]]).T / np.sqrt([2, 6]), np.eye(COLOURS))
MIN_MISFIT = 0.015  # likewise, of what a change of light leaves unexplained
FEW_PARTS = 10  # with so many, variances are doubled: new parts lie further out than those that were fitted
SORTINGS = 3  # of the good views, by which change explains them
MIN_LIMIT, USUAL, ROOM = 3.5, 0.99, 1.15  # the misfit's limit: in its spreads, or a quantile of good views times this
NORMAL_TAIL = 2.0  # that quantile in medians. A longer tail, as on natural goods, gets as much more room
AT_LIMIT, STEEPNESS = 2.0, 2.0  # the veto there, which is near the threshold, and for each spread more


@dataclass(frozen=True)
class Palette:
    colours: Array
    """[colours, 3], in units of `reach`."""
    reach: float

    @classmethod
    def fit(cls, blocks: Array, rng: np.random.Generator) -> Self:
        """From [n, 3]. Colours start evenly spread by brightness, so that fits on other frames find much the same."""
        blocks = blocks[rng.integers(len(blocks), size=BLOCKS)]
        colours = np.array([some.mean(0) for some in np.array_split(blocks[np.argsort(blocks.sum(1))], COLOURS)])
        for _ in range(ROUNDS):
            gaps = np.square(blocks[:, None] - colours).sum(2)
            members = np.eye(COLOURS, dtype=np.float32)[gaps.argmin(1)].T
            colours = (members @ blocks + colours) / (members.sum(1, keepdims=True) + 1)
        reach = max(MIN_REACH, float(np.sqrt(gaps.min(1).mean())))
        return cls(colours / reach, reach)

    def __call__(self, logs: Array) -> Array:
        """c, as [views, 3 * colours], from t as [views, 3, blocks]."""
        views, t = len(logs), logs * (1 / self.reach)
        gaps = (t * t).sum(1, keepdims=True) - 2 * self.colours @ t + (1 + np.square(self.colours).sum(1)[:, None])
        nearness = 1 / (gaps * gaps)
        shares = nearness / nearness.sum(1, keepdims=True)
        means: Array = logs @ shares.swapaxes(1, 2) / shares.sum(2).reshape(views, 1, COLOURS)
        return means.reshape(views, -1)


@dataclass(frozen=True)
class Misfit:
    """What is left of one aspect of c - m, once the likeliest of some changes of light has explained all it can."""

    whiten: Array
    """[3 * colours, changes * the aspect's size]"""
    changes: int
    limit: float

    @classmethod
    def fit(cls, offsets: Array, aspect: Array, changes: Sequence[Array], parts: int) -> Self:
        """Each of `changes` is [directions, 3 * colours]: how it moves c."""
        x, floor = offsets @ aspect, MIN_MISFIT**2 * np.eye(aspect.shape[1])
        free = [(ways @ aspect).T @ (ways @ aspect) + floor for ways in changes]
        members = np.zeros((len(changes), len(x)))
        for _ in range(SORTINGS):
            covariances = [(x.T * own) @ x * (1 + FEW_PARTS / parts) / max(own.sum(), 1) for own in members]
            whiteners = np.linalg.cholesky(np.linalg.inv(np.add(free, covariances)))
            misfits = np.linalg.norm(x @ whiteners, axis=2)
            members = misfits == misfits.min(0)
        median, high = np.quantile(misfits.min(0), [0.5, USUAL]).tolist()
        limit = max(MIN_LIMIT, high * max(ROOM, high / max(NORMAL_TAIL * median, 1)))
        return cls(np.hstack(list(aspect @ whiteners)).astype(np.float32), len(changes), limit)

    def veto(self, offsets: Array) -> Array:
        misfits = (offsets @ self.whiten).reshape(len(offsets), self.changes, -1)
        veto: Array = np.sqrt((misfits * misfits).sum(2).min(1)) * STEEPNESS + (AT_LIMIT - STEEPNESS * self.limit)
        return veto


@dataclass(frozen=True)
class Colours:
    palette: Palette
    whiten: Array
    """V, transposed."""
    mean: Array
    brightness: Misfit
    hues: Misfit
    spread = 0.1

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        logs = _logs(evidence.good)
        palette = Palette.fit(logs.swapaxes(1, 2).reshape(-1, 3), np.random.default_rng(evidence.seed))
        found = palette(logs)
        variances, axes = np.linalg.eigh(np.cov(found.T, bias=True))
        whiten = axes / np.sqrt((variances + MIN_VARIATION**2) * len(variances))
        mean, parts = found.mean(0), len(np.unique(evidence.parts))
        levels = np.maximum(np.exp(mean) - BLACK, 1e-3)[None]
        lamp = levels / (levels + BLACK)
        gamma, tints = lamp * np.log(levels), lamp * np.eye(3).repeat(COLOURS, 1)
        brightness = Misfit.fit(found - mean, BRIGHTNESS, [lamp, gamma], parts)
        hues = Misfit.fit(found - mean, HUES, [tints], parts)
        return cls(palette, whiten.astype(np.float32), mean, brightness, hues)

    def measure(self, features: Array) -> Oddness:
        offsets = self.palette(_logs(features)) - self.mean
        whitened, veto = offsets @ self.whiten, np.maximum(self.brightness.veto(offsets), self.hues.veto(offsets))
        return Oddness(np.sqrt((whitened * whitened).sum(1)), veto=veto)


def _logs(blocks: Array) -> Array:
    logs: Array = np.log(as_cells(blocks).clip(0, BRIGHTEST) + BLACK)
    return logs
