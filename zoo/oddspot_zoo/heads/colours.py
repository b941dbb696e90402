"""The main colours of a view, and how they stand to each other. Its feature is blocks of the pixels.

A backbone all but ignores a part that is evenly darker or of another hue. A lamp moves all colours together, which the
disturbed copies show, so one that moves alone stands out. With t the logarithm of a block's three levels:

    w = each block's share in each of a few usual colours, by its nearness to them
    c = for each usual colour, the mean of t weighted by w
    distance = |V (c - m)|                        V whitens
"""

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
        means = logs @ shares.swapaxes(1, 2) / shares.sum(2).reshape(views, 1, COLOURS)
        return means.reshape(views, -1)


@dataclass(frozen=True)
class Colours:
    palette: Palette
    whiten: Array
    """V, transposed."""
    mean: Array
    spread = 0.1

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        logs = _logs(evidence.good)
        palette = Palette.fit(logs.swapaxes(1, 2).reshape(-1, 3), np.random.default_rng(evidence.seed))
        found = palette(logs)
        variances, axes = np.linalg.eigh(np.cov(found.T, bias=True))
        whiten = axes / np.sqrt((variances + MIN_VARIATION**2) * len(variances))
        return cls(palette, whiten.astype(np.float32), found.mean(0))

    def measure(self, features: Array) -> Oddness:
        offsets = (self.palette(_logs(features)) - self.mean) @ self.whiten
        return Oddness(np.sqrt((offsets * offsets).sum(1)))


def _logs(blocks: Array) -> Array:
    logs: Array = np.log(as_cells(blocks).clip(0, BRIGHTEST) + BLACK)
    return logs
