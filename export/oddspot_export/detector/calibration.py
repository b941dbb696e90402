"""From the distances of held-out good frames to the score's scale and the threshold. Every recipe uses this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import KNEE, MAX_SCORE, in_spreads
from oddspot_export.errors import TrainingError

FALSE_REJECT_RATE = 0.02  # about the strictest that fifty images can promise
MIN_RATE, MAX_RATE = 1e-6, 0.5  # a stricter one is blind, and a laxer one was probably meant as a percentage
# Distances are logarithms or of that order, so this is a 5% change. Identical images would give no spread at all.
MIN_SPREAD = 0.05
# A fold's fit knows fewer parts than the last one, so held-out distances err on the high side, the more so the fewer
# there are. Doubting their spread in full, as Student's t would, leaves a model of few parts blind.
_FREEDOM = 30
_FEW_TAIL = 0.25  # among few, the second highest is already far out: past it, a stricter rate adds only this share
_SKEW = 1.12  # a distance is a maximum over cells, whose tail is longer than a normal one: few parts do not show it
_TIE_SLOPE = 0.05  # just enough that a stricter rate shows in the threshold's last digit
_MAD_TO_SPREAD = 1.4826  # a normal distribution's standard deviation, in median absolute deviations
_TAIL = 0.9  # distances are skewed, so the spread also goes by this quantile
_DIGITS = 4  # of a threshold
_UNDER_GUARDS = MAX_SCORE - 0.01
_MAX_LIFT = 2.0  # in spreads: how far defective images may lift a threshold
_LOT, _MAX_LOT_LIFT = 4, 0.5  # accepted frames that show a spread, and by how many spreads they may lift it
_LOOKS_GOOD = 0.9  # a "defective" frame that scores under this share of the good ones tells nothing


class Scale(NamedTuple):
    """score = 0.99 p / (p + 7.146), where p = (u + sqrt(u^2 + 4)) / 2 and u = (distance - centre) / spread.

    It rises strictly and nears 0.99 slowly, so severe defects still rank in float32.
    """

    centre: float
    spread: float

    @classmethod
    def fit(cls, distances: Array, least: float = MIN_SPREAD) -> Scale:
        centre = float(np.median(distances))
        deviation = np.median(np.abs(distances - centre)) * _MAD_TO_SPREAD
        tail = (np.quantile(distances, _TAIL) - centre) / NormalDist().inv_cdf(_TAIL)
        return cls(centre, float(max((deviation + tail) / 2, least)))

    def __call__(self, distances: Any) -> Array:
        return self.formula(np.asarray(distances, float))

    def formula(self, distances: Array) -> Array:
        """Also traced into the graph."""
        half_u = (distances - self.centre) * (0.5 / self.spread)
        p = half_u + np.sqrt(half_u * half_u + 1)
        scores: Array = (p * MAX_SCORE / (p + KNEE)).clip(0, MAX_SCORE)
        return scores

    def spreads(self, distances: Array) -> Array:
        """u"""
        return (distances - self.centre) * (1 / self.spread)

    def invert(self, scores: Any) -> Array:
        return np.asarray(self.centre + self.spread * in_spreads(scores))


@dataclass(frozen=True)
class Calibration:
    """The scales of the score and the heatmap, and the evidence for the threshold."""

    score: Scale
    heatmap: Scale
    held_out: tuple[float, ...]
    """Sorted distances of good frames that the model had not seen."""
    threshold: float
    false_reject_rate: float | None
    """What the threshold aims at; None if it was placed by hand or by defective images."""
    accepted: tuple[float, ...] = ()
    """The held-out distances of the frames that a person has passed, whose like must pass too."""

    @classmethod
    def fit(
        cls,
        distances: Array,
        peaks: Array,
        rate: float = FALSE_REJECT_RATE,
        beyond: int = 0,
        accepted: Iterable[float] = (),
    ) -> Calibration:
        """From each held-out frame's distance and the highest cell of its map.

        `beyond` good frames were left out for lying above all of these. Parts like them will be rejected, so they count
        against the rate, as if they were the highest.
        """
        if not np.isfinite([distances, peaks]).all():
            raise TrainingError("the model gave NaN or infinite distances for good images")
        passed = tuple(sorted(round(float(distance), 5) for distance in accepted))
        scaled = cls(Scale.fit(distances), Scale.fit(peaks), (), 0.0, None, passed)
        return scaled.with_evidence(distances, beyond).at_rate(rate)

    def with_evidence(self, distances: Array, beyond: int = 0) -> Calibration:
        """With other held-out distances. The scales stay, and so does the threshold until a rate is given."""
        held_out = np.pad(np.sort(distances), (0, beyond), "edge")
        return replace(self, held_out=tuple(held_out.astype(float).round(5).tolist()))

    def at_rate(self, rate: float) -> Calibration:
        """With the threshold that a share `rate` of new good frames is expected to exceed. A stricter one raises it."""
        limit, count = self._limit(rate), len(self.held_out)
        limit = min(max(limit, self._lot_limit(rate)), limit + _MAX_LOT_LIFT * self.score.spread)
        if rate < FALSE_REJECT_RATE:  # even where the highest held-out distances are equal
            further = _reach(rate, count) - _reach(FALSE_REJECT_RATE, count)
            limit += _TIE_SLOPE * self.score.spread * further
        return replace(self, threshold=self.threshold_at(limit), false_reject_rate=rate)

    def _limit(self, rate: float) -> float:
        count, (centre, spread) = len(self.held_out), self.score
        # Among a few frames the highest may be a stray one, which must not decide.
        few = count < images_needed(FALSE_REJECT_RATE)
        ranked = self.held_out[: max(1, count - 1)] if few else self.held_out
        # A new frame's rank among the held-out ones is uniform, whatever their distribution.
        limit = float(np.interp(count * (1 - rate) + 1, np.arange(1, len(ranked) + 1), ranked))
        # Past the last rank, go on from there as Student's t would.
        last_rate = 1 - len(ranked) / (count + 1)
        further = spread * max(0.0, _reach(rate, count) - _reach(last_rate, count))
        if few:
            limit = max(limit + _FEW_TAIL * further, centre + _SKEW * spread * _reach(rate, count))
        else:
            limit += further
        # Some room over near-identical frames, and over the rounding that differs between engines.
        return max(limit, centre + NormalDist().inv_cdf(1 - rate) * MIN_SPREAD)

    def _lot_limit(self, rate: float) -> float:
        """Where the rate would hold for the accepted frames alone: they are few here, but may be all of tomorrow's."""
        if len(self.accepted) < _LOT:
            return -math.inf
        centre, spread = Scale.fit(np.array(self.accepted))
        return centre + spread * _reach(rate, len(self.accepted))

    def below(self, defective: Array) -> Calibration:
        """With the threshold moved halfway up to these defective distances, if there is room.

        It is never lowered: the false-reject rate is a cap.
        """
        limit = float(self.score.invert(self.threshold))
        defective = defective[~self.looks_good(defective)]
        if not len(defective) or defective.min() <= limit:
            return self
        # A few gross defects say nothing about the subtle ones, so they lift the threshold only so far.
        limit += min(float(defective.min() - limit) / 2, _MAX_LIFT * self.score.spread)
        return replace(self, threshold=max(self.threshold, self.threshold_at(limit)), false_reject_rate=None)

    def looks_good(self, distances: Array) -> Array:
        return np.asarray(distances <= min(np.quantile(self.held_out, _LOOKS_GOOD), self.score.invert(self.threshold)))

    def threshold_at(self, distance: float) -> float:
        """Rounded up, so that this distance passes; and always under the score that the guards give."""
        return min(round(float(self.score(distance)) + 10**-_DIGITS, _DIGITS), _UNDER_GUARDS)

    def caveats(self) -> list[str]:
        rate, count = self.false_reject_rate, len(self.held_out)
        if rate is None or count >= images_needed(rate):
            return []
        return [
            f"Too few images to promise a false-reject rate of {rate * 100:g}%: that takes {images_needed(rate)} "
            f"held-out images, and there are {count}. The threshold is an estimate; add good images to firm it up."
        ]

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "threshold"}

    @classmethod
    def from_json(cls, threshold: float, data: dict[str, Any]) -> Calibration:
        scales = Scale(*data["score"]), Scale(*data["heatmap"])
        return cls(
            *scales, tuple(data["held_out"]), threshold, data["false_reject_rate"], tuple(data.get("accepted", ()))
        )


def images_needed(rate: float) -> int:
    """How many held-out frames it takes to hold a false-reject rate without assuming a distribution."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise TrainingError(f"a false-reject rate is a share from {MIN_RATE:f} to {MAX_RATE} (0.01 is 1%), not {rate}")
    return math.ceil(1 / rate - 1 - 1e-9)


def _reach(rate: float, count: int) -> float:
    """How many spreads over the centre a share `rate` of new normal values lie, when both come from `count` others."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(_FREEDOM, 1 - rate)) * math.sqrt(1 + 1 / count)
