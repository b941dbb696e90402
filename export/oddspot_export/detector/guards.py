"""Checks that no network should be trusted with. A frame that trips one gets the top score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.graph.builder import FLOAT, Graph
from oddspot_export.preprocess.cut import CutTensors
from oddspot_export.preprocess.cutter import Readings

ALIVE = 0.015  # about 4 of 255 grey levels
FLAT_SHARE = 0.1  # of the least contrast that good frames show on a line: no change of light takes that much away
MIN_FRAMES_TO_DOUBT = 20  # among fewer, one flat frame may be how good frames often look
FRAMES_PER_TORN = 100  # one more may be torn in each so many
DUSTY = 0.85  # the quantile of a dusty good frame: low enough that a few with real debris do not reach it
DUST_REACH = 2.5  # times the way from the usual good frame to that one
DUST = 2.0  # cells of the silhouette that may be marked on top of what good frames show
PRESENT_SHARE = 0.6  # of a sparse good frame's presence: well under what a dimmer lamp leaves


@dataclass(frozen=True)
class Guards:
    """What a network cannot see.

    A blank view has nothing unusual in it, so a dead camera or a torn frame could pass on a plain product. A view that
    follows the part does not show the rest of the frame. And where each tile may show bare belt, all of them may.
    """

    min_contrast: Sequence[Sequence[float]]
    """For each line of each window; 0 where good frames can be flat too."""
    max_stray: float | None
    min_presence: float | None = None

    @classmethod
    def fit(cls, good: Sequence[Readings]) -> Guards:
        """No limit is set by a single frame, so a few of `good` may trip it."""
        strays = [each.stray for each in good if each.stray is not None]
        presences = [each.presence for each in good if each.presence is not None]
        return cls(
            _min_contrast(np.array([each.contrast for each in good])).tolist(),
            _max_stray(strays) if strays else None,
            _min_presence(presences) if presences else None,
        )

    def tripped(self, readings: Readings) -> bool:
        stray = self.max_stray is not None and readings.stray is not None and readings.stray > self.max_stray
        empty = readings.presence is not None and readings.presence < (self.min_presence or 0)
        return bool(stray or empty or (readings.contrast < np.array(self.min_contrast)).any())

    def apply(self, graph: Graph, cut: CutTensors, scores: str, heatmap: str) -> tuple[str, str]:
        """The windows' scores and the heatmap, raised where a guard trips."""

        def alarm(condition: str) -> str:
            return graph.Mul(graph.Cast(condition, to=FLOAT), MAX_SCORE)

        flat = alarm(graph.Less(cut.contrast, np.array(self.min_contrast, float)))
        scores = graph.Max(scores, graph.ReduceMax(flat, [1], keepdims=0))
        if self.min_presence is not None:
            scores = graph.Max(scores, alarm(graph.Less(cut.presence, float(self.min_presence))))
        if cut.stray and self.max_stray is not None:
            foreign = alarm(graph.Greater(graph.ReduceSum(cut.stray, keepdims=0), float(self.max_stray)))
            scores, heatmap = graph.Max(scores, foreign), graph.Max(heatmap, graph.Mul(cut.stray, foreign))
        return scores, heatmap


def _max_stray(strays: Sequence[float]) -> float:
    usual, dusty = np.quantile(strays, [0.5, DUSTY], method="lower")
    return round(float(usual + DUST_REACH * (dusty - usual)) + DUST, 2)


def _min_presence(presences: Sequence[float]) -> float:
    sparse, full = np.quantile(presences, [0.25, 0.75]) + 1e-6
    # Lower still where the number of parts in view varies.
    return round(float(PRESENT_SHARE * sparse * (sparse / full) ** 2), 5)


def _min_contrast(contrasts: Array) -> Array:
    """From [frames, windows, lines]. A frame or two that are flat where no other is were torn, and set nothing."""

    def limits(lowest: Array) -> Array:
        # A line beside a flat one may miss the part when that shifts, so both neighbours must be alive too.
        alive = np.pad(lowest > ALIVE, ((0, 0), (1, 1)), "edge")
        return np.asarray((alive[:, :-2] & alive[:, 1:-1] & alive[:, 2:]) * lowest.astype(float) * FLAT_SHARE).round(5)

    doubted = 0 if len(contrasts) < MIN_FRAMES_TO_DOUBT else 1 + len(contrasts) // FRAMES_PER_TORN
    torn = (contrasts < limits(np.sort(contrasts, 0)[max(1, doubted)])).any((1, 2))
    if torn.sum() <= doubted:
        return limits(contrasts[~torn].min(0))
    # Good frames are flat in different places. Among many windows, some would then have been alive only by chance.
    return limits(np.broadcast_to(contrasts.min((0, 1)), contrasts.shape[1:]))
