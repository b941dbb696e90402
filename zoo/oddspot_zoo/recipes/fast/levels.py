"""Spots far brighter or darker than anything seen near their place.

The head's cells are too coarse for these where the picture is busy, and weakest at the edge. With t a small block's
level, stretched toward black and white, and [low, high] the range that good frames show near it:

    excess = max over blocks of max(min over colours of (t - high), min over colours of (low - t))
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from oddspot.frames import Array
from oddspot_export.graph import Graph
from oddspot_zoo.holdout import runs

BLOCK = 4  # pixels of the view
REACH = 2  # blocks round a place that count as near it
USUAL = 0.9  # the share of the good frames that the range holds at each place, so that no single one widens it
# t = LINEAR u + CUBIC u^3 for u from -1 to 1: light changes move middle greys most, and foreign matter is extreme.
LINEAR, CUBIC = 0.37, 0.22
# A head of few parts scores new frames far above its own, and its threshold rises with them. This term must keep up.
FEW_PARTS, MAX_WIDENING = 50, 5.0
MIN_SPREAD = 0.05  # of the excess
MARGIN = 2.5  # in spreads: how much further out than the head's distance the excess must be to decide


def level_nodes(graph: Graph, view: str) -> str:
    """[1, 3, h / BLOCK, w / BLOCK]: u."""
    return graph.Sub(graph.Mul(graph.AveragePool(view, kernel_shape=[BLOCK] * 2, strides=[BLOCK] * 2), 2.0), 1.0)


@dataclass(frozen=True)
class Levels:
    low: Array
    high: Array
    gain: float
    offset: float

    @classmethod
    def fit(cls, levels: Array, parts: Array, spread: float, head_parts: int) -> "Levels":
        """From [n, 3, rows, columns] blocks, for a head of so many parts whose own distances have this spread."""
        levels, half = _stretched(levels), runs(np.unique(parts, return_inverse=True)[1], 2) == 0
        near = 1, 1, 2 * REACH + 1, 2 * REACH + 1
        lowest, highest = (each(levels, near) for each in (ndimage.minimum_filter, ndimage.maximum_filter))

        def ranges(chosen: Array) -> tuple[Array, Array]:
            rank = int(USUAL * chosen.sum())
            return np.sort(lowest[chosen], 0)[-1 - rank], np.sort(highest[chosen], 0)[rank]

        # Each half is measured against the other, as a new frame will be.
        pairs = [(half, half)] if half.all() else [(half, ~half), (~half, half)]
        excess = np.concatenate([_excess(levels[held], *ranges(others)) for held, others in pairs])
        low, median, high = np.quantile(excess, [0.25, 0.5, 0.75]).tolist()
        spread *= min(max(1, (FEW_PARTS / head_parts) ** 3), MAX_WIDENING)
        usual = max((high - low) / (2 * NormalDist().inv_cdf(0.75)), MIN_SPREAD)
        # A block inside its range never decides, even where most lie far inside.
        zero = max(median + MARGIN * usual, 0.0)
        return cls(*ranges(half | ~half), spread / usual, -spread / usual * zero)

    def measure(self, levels: Array) -> Array:
        return _excess(_stretched(levels), self.low, self.high) * self.gain + self.offset

    def apply(self, graph: Graph, levels: str) -> str:
        """`measure` for one view, as graph nodes."""
        t = graph.Mul(levels, graph.Add(graph.Mul(graph.Mul(levels, levels), CUBIC), LINEAR))
        brighter, darker = (graph.ReduceMin(graph.Sub(*pair), [1]) for pair in ((t, self.high), (self.low, t)))
        excess = graph.ReduceMax(graph.Reshape(graph.Max(brighter, darker), [-1]))
        return graph.Add(graph.Mul(excess, self.gain), self.offset)


def _stretched(u: Array) -> Array:
    return np.asarray(u * (u * u * CUBIC + LINEAR))


def _excess(levels: Array, low: Array, high: Array) -> Array:
    return np.asarray(np.maximum((levels - high).min(1), (low - levels).min(1)).max((1, 2)))
