"""From the distances of held-out good frames to the score's scale and the threshold. Every recipe uses this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.errors import TrainingError
from oddspot_export.graph import Graph

FALSE_REJECT_RATE = 0.02
# Distances are logarithms or of that order, so this is a 5% change. Identical images would give no spread at all.
MIN_SPREAD = 0.05
# Puts a distance two spreads over the median at a score of 0.25.
_KNEE = (1 + math.sqrt(2)) * (MAX_SCORE / 0.25 - 1)
# In spreads: how far out a good image is taken for a defective one, and how far defective ones may lift a threshold.
_ODD = 6.0
_MAX_LIFT = 2.0


class Scale(NamedTuple):
    """score = 0.99 p / (p + 7.146), where p = (u + sqrt(u^2 + 4)) / 2 and u = (distance - centre) / spread.

    It rises strictly and nears 0.99 slowly, so severe defects still rank in float32.
    """

    centre: float
    spread: float

    @classmethod
    def fit(cls, distances: Array) -> "Scale":
        centre = float(np.median(distances))
        deviation = 1.4826 * np.median(np.abs(distances - centre))
        tail = (np.quantile(distances, 0.9) - centre) / NormalDist().inv_cdf(0.9)
        return cls(centre, float(max(deviation, tail, MIN_SPREAD)))

    def __call__(self, distances: Any) -> Array:
        u = (np.asarray(distances, float) - self.centre) / self.spread
        p = np.exp(np.arcsinh(u / 2))
        return np.asarray(MAX_SCORE * p / (p + _KNEE))

    def invert(self, scores: Any) -> Array:
        scores = np.clip(scores, 1e-9, MAX_SCORE - 1e-9)
        p = _KNEE * scores / (MAX_SCORE - scores)
        return np.asarray(self.centre + self.spread * (p - 1 / p))

    def apply(self, graph: Graph, distances: str) -> str:
        half = graph.Mul(graph.Sub(distances, self.centre), 0.5 / self.spread)
        p = graph.Add(half, graph.Sqrt(graph.Add(graph.Mul(half, half), 1.0)))
        return graph.Clip(graph.Div(graph.Mul(p, MAX_SCORE), graph.Add(p, _KNEE)), 0.0, MAX_SCORE)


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

    @classmethod
    def fit(cls, distances: Array, peaks: Array, rate: float = FALSE_REJECT_RATE) -> "Calibration":
        """From each held-out frame's distance and the highest cell of its map."""
        if not np.isfinite([distances, peaks]).all():
            raise TrainingError("the model gave NaN or infinite distances for good images")
        held_out = tuple(np.sort(distances).astype(float).round(5).tolist())
        return cls(Scale.fit(distances), Scale.fit(peaks), held_out, 0.0, None).at_rate(rate)

    def at_rate(self, rate: float) -> "Calibration":
        """With the threshold that a share `rate` of new good frames is expected to exceed."""
        count = len(self.held_out)
        if count >= images_needed(rate):
            # A new frame's rank among the held-out ones is uniform, whatever their distribution.
            limit = self.held_out[min(count, math.ceil((count + 1) * (1 - rate) - 1e-9)) - 1]
        else:
            from scipy.special import stdtrit  # slow to import

            reach = stdtrit(max(1, count - 1), 1 - rate) * math.sqrt(1 + 1 / count)
            # Over all but the highest, since one stray frame among a few must not decide.
            limit = max(self.held_out[max(0, count - 2)], self.score.centre + float(reach) * self.score.spread)
        # Some room over near-identical frames, and over the rounding that differs between engines.
        limit = max(limit, self.score.centre + NormalDist().inv_cdf(1 - rate) * MIN_SPREAD)
        return replace(self, threshold=self.threshold_at(limit), false_reject_rate=rate)

    def between(self, defective: Array) -> "Calibration":
        """With the threshold that best parts the held-out good frames from these defective distances."""
        good = np.array(self.held_out)
        points = np.unique(np.concatenate([good, defective]))
        cuts = (points + np.append(points[1:], points[-1] + MIN_SPREAD)) / 2
        cuts = cuts[cuts >= self.score.centre]
        rejected = 1 - np.searchsorted(good, cuts, "right") / len(good)
        escaped = np.searchsorted(np.sort(defective), cuts, "right") / len(defective)
        # A few gross defects say nothing about the subtle ones, so they lift the threshold only so far.
        ceiling = max(good[-1], float(self.score.invert(self.threshold))) + _MAX_LIFT * self.score.spread
        limit = min(float(cuts[np.argmin(rejected + escaped)]), ceiling)
        return replace(self, threshold=self.threshold_at(limit), false_reject_rate=None)

    def threshold_at(self, distance: float) -> float:
        """Rounded up, so that this distance passes; and always under the score that the guards give."""
        return min(round(float(self.score(distance)) + 1e-4, 4), MAX_SCORE - 0.01)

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
    def from_json(cls, threshold: float, data: dict[str, Any]) -> "Calibration":
        scales = Scale(*data["score"]), Scale(*data["heatmap"])
        return cls(*scales, tuple(data["held_out"]), threshold, data["false_reject_rate"])


def images_needed(rate: float) -> int:
    """How many held-out frames it takes to hold a false-reject rate without assuming a distribution."""
    if not 1e-6 <= rate <= 0.5:
        raise TrainingError(f"a false-reject rate is a share from 0.000001 to 0.5 (0.01 is 1%), not {rate}")
    return math.ceil(1 / rate - 1 - 1e-9)


def odd_ones(distances: Sequence[float] | Array) -> list[int]:
    """Which "good" frames lie so far out that they are probably defective, worst first; a fifth at most."""
    distances = np.asarray(distances)
    centre = np.median(distances)
    # From the middle half only, which a few defective frames cannot widen; it is noisy when there are few.
    spread = max(np.subtract(*np.quantile(distances, [0.75, 0.25])) / 1.349, MIN_SPREAD)
    limit = centre + spread * _ODD * (1 + 4 / len(distances))
    return [int(index) for index in np.argsort(-distances)[: len(distances) // 5] if distances[index] > limit]
