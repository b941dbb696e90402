"""Spots far brighter or darker than anything seen near their place. Its feature is small blocks of the pixels.

A backbone's cells are too coarse for these where the picture is busy, and weakest at the edge. With t a block's level,
stretched toward black and white, and [low, high] the range that good frames show near it:

    excess = max over blocks of max(min over colours of (t - high), min over colours of (low - t))
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from scipy import ndimage

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import folds_of
from oddspot_zoo.heads.interface import Evidence, Oddness

REACH = 2  # blocks round a place that count as near it
USUAL = 0.9  # the share of the good frames that the range holds at each place, so that no single one widens it
# t = LINEAR u + CUBIC u^3 for u from -1 to 1: light changes move middle greys most, and foreign matter is extreme.
LINEAR, CUBIC = 0.37, 0.22
MIN_SPREAD = 0.05  # of the excess: what a flicker of the lamp gives
MARGIN = 2.5  # in spreads: how much further out than another head's distance the excess must be to decide
QUARTILES_APART = 2 * NormalDist().inv_cdf(0.75)  # in spreads


@dataclass(frozen=True)
class Levels:
    low: Array
    high: Array
    zero: float
    """The excess that gives a veto of 0."""
    spread: float

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        levels, near = _stretched(evidence.good), (1, 1, 2 * REACH + 1, 2 * REACH + 1)
        lowest, highest = ndimage.minimum_filter(levels, near), ndimage.maximum_filter(levels, near)

        # Each half is measured against the other, as a new frame will be.
        half = folds_of(evidence.parts, 2) == 0
        pairs = [(half, half)] if half.all() else [(half, ~half), (~half, half)]
        excess = [_excess(levels[held], *_usual_range(lowest[others], highest[others])) for held, others in pairs]
        lower, median, upper = np.quantile(np.concatenate(excess), [0.25, 0.5, 0.75]).tolist()
        spread = max((upper - lower) / QUARTILES_APART, MIN_SPREAD)
        # A block inside its range never decides, even where most lie far inside.
        return cls(*_usual_range(lowest, highest), max(median + MARGIN * spread, 0.0), spread)

    def measure(self, features: Array) -> Oddness:
        return Oddness(veto=(_excess(_stretched(features), self.low, self.high) - self.zero) * (1 / self.spread))


def _stretched(blocks: Array) -> Array:
    u = blocks * 2 - 1
    stretched: Array = u * (u * u * CUBIC + LINEAR)
    return stretched


def _usual_range(lowest: Array, highest: Array) -> tuple[Array, Array]:
    rank = int(USUAL * len(lowest))
    return np.sort(lowest, 0)[-1 - rank], np.sort(highest, 0)[rank]


def _excess(levels: Array, low: Array, high: Array) -> Array:
    excess: Array = np.maximum((levels - high).min(1), (low - levels).min(1)).max((1, 2))
    return excess
