"""Checks that no network should be trusted with. A frame that trips one gets the top score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.drift import CLIPPED, DARK
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE, REASONS, Reason
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.cut import CutTensors
from oddspot_export.preprocess.cutter import Readings
from oddspot_export.preprocess.lines import Lines

ALIVE = 0.015  # about 4 of 255 grey levels
FLAT_SHARE = 0.1  # of the least contrast that good frames show on a line: no change of light takes that much away
MIN_FRAMES_TO_DOUBT = 20  # among fewer, one flat frame may be how good frames often look
FRAMES_PER_TORN = 100  # one more may be torn in each so many
DUSTY = 0.85  # the quantile of a dusty good frame: low enough that a few with real debris do not reach it
DUST_REACH = 2.5  # times the way from the usual good frame to that one
DUST = 2.0  # cells of the silhouette that may be marked on top of what good frames show
PRESENT_SHARE = 0.6  # of a sparse good frame's presence: well under what a dimmer lamp leaves
MISCOUNT, MISCOUNT_SPREADS = 0.6, 2.6  # an amount may be off by this much of a part, or by so many quartile distances
RARE_AMOUNT = 0.12  # a number of parts that fewer good frames than this show was a mistake
# A flat line is bare belt if it has a sensor's noise, and lies this near the belt's level: a share of it, plus a step.
NOISELESS, NEAR_GROUND = 1e-4, (0.2, 0.03)
EMPTY = 2.0  # times its highest limit: a window with no more contrast than that has nothing in it
LEEWAY = 1.1  # over the reading of a frame that must pass
_OPTIONAL = "stray", "presence", "amount"  # the readings that only some plans give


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
    amounts: Sequence[float] | None = None
    """The least and the most, where loose parts are counted."""
    ground: float | None = None
    """The belt's level, which tells a missing part from a missing picture. Older files lack it."""

    @classmethod
    def fit(cls, good: Sequence[Readings], accepted: Sequence[Readings] = ()) -> Guards:
        """No limit is set by a single frame of `good`, so a few may trip it. But `accepted` ones move the limits."""
        strays, presences, amounts = ([getattr(each, name) for each in good] for name in _OPTIONAL)
        sure_strays, sure_presences, sure_amounts = ([getattr(each, name) for each in accepted] for name in _OPTIONAL)
        return cls(
            _min_contrast(np.array([each.contrast for each in (*good, *accepted)])).tolist(),
            None if None in strays else max([_max_stray(strays), *(each * LEEWAY for each in sure_strays)]),
            None if None in presences else min([_min_presence(presences), *(each / LEEWAY for each in sure_presences)]),
            None if None in amounts else _amounts(amounts, sure_amounts),
            round(float(np.median([each.ground for each in good])), 4),
        )

    def tripped(self, readings: Readings) -> bool:
        stray = self.max_stray is not None and readings.stray is not None and readings.stray > self.max_stray
        empty = readings.presence is not None and readings.presence < (self.min_presence or 0)
        amount = readings.amount
        miscount = self.amounts and amount is not None and not self.amounts[0] <= amount <= self.amounts[1]
        return bool(stray or empty or miscount or (readings.contrast < np.array(self.min_contrast)).any())

    def apply(self, graph: Graph, cut: CutTensors, scores: str, heatmap: str) -> tuple[str, str, str]:
        """The windows' scores and the heatmap, raised where a guard trips; and the number of the gravest reason."""

        def code(condition: str, reason: Reason) -> str:
            return graph.Where(condition, float(REASONS.index(reason)), 0.0)

        flat, blank = self._flatness(graph, cut.lines)
        codes = [graph.ReduceMax(flat, [1], keepdims=0)]
        if self.min_presence is not None:
            codes.append(code(graph.Less(cut.lines.presence, float(self.min_presence)), "missing-part"))
        if cut.amount and self.amounts:
            amount, (least, most) = graph.Reshape(cut.amount, [1]), map(float, self.amounts)
            codes += [code(graph.Less(amount, least), "missing-part"), code(graph.Greater(amount, most), "extra-part")]
        if cut.stray and self.max_stray is not None:
            foreign = graph.Greater(graph.ReduceSum(cut.stray, keepdims=0), float(self.max_stray))
            codes.append(code(foreign, "foreign-object"))
            heatmap = graph.Max(heatmap, graph.Mul(cut.stray, graph.Where(foreign, MAX_SCORE, 0.0)))
        gravest = graph.Max(*codes) if len(codes) > 1 else codes[0]
        reason = graph.Floor(graph.ReduceMax(gravest))
        return graph.Max(scores, graph.Min(gravest, MAX_SCORE)), heatmap, graph.Max(reason, blank) if blank else reason

    def _flatness(self, graph: Graph, lines: Lines) -> tuple[str, str | None]:
        """For each line 0, or its reason's number, which is just under 1 for a defect.

        And where no line is guarded, a reason for the frame, which sets no verdict.
        """
        limits = np.array(self.min_contrast, float)
        no_picture, missing = (float(REASONS.index(reason)) for reason in ("no-picture", "missing-part"))
        flat = graph.Less(lines.contrast, limits)
        if self.ground is None:
            return graph.Where(flat, no_picture, 0.0), None
        share, step = NEAR_GROUND
        unlike_belt = graph.Greater(graph.Abs(graph.Sub(lines.levels, self.ground)), share * self.ground + step)
        highest = graph.ReduceMax(lines.contrast, [1])
        # A belt that is too bright or dark for the sensor shows no noise either, but never all over a part's window.
        noiseless = graph.Less(lines.contrast if DARK < self.ground < CLIPPED else highest, NOISELESS)
        empty = graph.Where(graph.Less(highest, EMPTY * limits.max(1, keepdims=True)), missing, MAX_SCORE)
        codes = graph.Where(flat, graph.Where(graph.Or(unlike_belt, noiseless), no_picture, empty), 0.0)
        if limits.any():
            return codes, None
        blank = graph.Where(graph.And(unlike_belt, graph.Less(lines.contrast, ALIVE)), no_picture, 0.0)
        return codes, graph.ReduceMin(blank, keepdims=0)


def _amounts(amounts: Sequence[float], accepted: Sequence[float]) -> list[float]:
    few, lower, median, upper, many = np.quantile(amounts, [RARE_AMOUNT, 0.25, 0.5, 0.75, 1 - RARE_AMOUNT]).tolist()
    reach = max(MISCOUNT, MISCOUNT_SPREADS * (upper - lower))
    usual = [few, many, *accepted]
    return [
        round(min(median - reach, min(usual) - MISCOUNT / 2), 3),
        round(max(median + reach, max(usual) + MISCOUNT / 2), 3),
    ]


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
