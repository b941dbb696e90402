"""Checks that no network should be trusted with. A frame that trips one gets the top score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.graph import FLOAT, Graph
from oddspot_export.preprocess.cut import Cut

ALIVE = 0.015  # about 4 of 255 grey levels
FLAT_SHARE = 0.1


@dataclass(frozen=True)
class Guards:
    """A blank view has nothing unusual in it, so a dead camera or a torn frame could pass on a plain product.

    And a view that follows the part does not show the rest of the frame.
    """

    min_contrast: Sequence[Sequence[float]]
    """For each line of each window; 0 where good frames can be flat too."""
    max_stray: float | None

    @classmethod
    def fit(cls, cuts: Sequence[Mapping[str, Array]]) -> "Guards":
        """From what a `Cutter` gave for the good frames."""
        lowest = np.min([cut["contrast"] for cut in cuts], axis=0)
        # A line beside a flat one may miss the part when that shifts, so both neighbours must be alive too.
        alive = np.pad(lowest > ALIVE, ((0, 0), (1, 1)), "edge")
        limits = (alive[:, :-2] & alive[:, 1:-1] & alive[:, 2:]) * lowest.astype(float) * FLAT_SHARE
        strays = [float(cut["stray"]) for cut in cuts if "stray" in cut]
        return cls(limits.round(5).tolist(), round(2 * max(strays) + 3, 2) if strays else None)

    def tripped(self, cut: Mapping[str, Array]) -> bool:
        stray = self.max_stray is not None and cut["stray"] > self.max_stray
        return bool(stray or (cut["contrast"] < np.array(self.min_contrast)).any())

    def apply(self, graph: Graph, cut: Cut, scores: str, heatmap: str) -> tuple[str, str]:
        """The windows' scores and the heatmap, raised where a guard trips."""
        flat = graph.Cast(graph.Less(cut.contrast, np.array(self.min_contrast, float)), to=FLOAT)
        scores = graph.Max(scores, graph.Mul(graph.ReduceMax(flat, [1], keepdims=0), MAX_SCORE))
        if cut.stray and self.max_stray is not None:
            over = graph.Greater(graph.ReduceSum(cut.stray, keepdims=0), float(self.max_stray))
            alarm = graph.Mul(graph.Cast(over, to=FLOAT), MAX_SCORE)
            scores, heatmap = graph.Max(scores, alarm), graph.Max(heatmap, graph.Mul(cut.stray, alarm))
        return scores, heatmap
