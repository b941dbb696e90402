"""Which "good" frames lie so far out that they are probably defective."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot_export.detector.calibration import MIN_SPREAD
from oddspot_export.detector.guards import Guards
from oddspot_export.preprocess.cutter import Readings

SURELY_GOOD = 0.7  # the share of the frames, from the lowest up, that is never doubted
# Rare kinds of good part look just like subtle defects. But subtle defects come with clear ones, so only this many
# frames are taken for each that would be called defective even if it were the only one.
SUBTLE_PER_CLEAR = 8
# Among few frames the spread is noisy and a rare kind of good part shows only once, so the spread is widened: by up to
# MAX_DOUBT times itself, and to double at DOUBTED frames.
DOUBTED, MAX_DOUBT = 25, 1.3
DOUBT_FADES = 1.5  # with this power of the number of frames
# The quartiles of the standard Gumbel distribution, which a maximum over many cells follows.
_LOW, _MEDIAN, _HIGH = (-math.log(-math.log(share)) for share in (0.25, 0.5, 0.75))


class Risk(NamedTuple):
    """The shares of the frames so called that may be expected to be good.

    A subtle defect that is learnt hides its whole kind, while a good frame is hardly missed, so frames are left out on
    weaker evidence than they are called defective.
    """

    defective: float
    doubtful: float


EAGER, WARY = Risk(0.2, 0.6), Risk(0.1, 0.4)


class Outliers(NamedTuple):
    """Indices, worst first."""

    defective: list[int]
    doubtful: list[int]

    @classmethod
    def among(cls, distances: Array, risk: Risk = EAGER) -> Outliers:
        defective, left_out = (_tail(distances, wrong) for wrong in risk)
        alone = math.log(len(distances) / risk.defective)  # how far out a lone frame must lie
        clear = _reduced(distances, np.delete(distances, defective)) > alone
        reach = SUBTLE_PER_CLEAR * int(clear.sum())
        defective = defective[:reach]
        return cls(defective, left_out[len(defective) : min(2 * len(defective), reach)])

    def with_tripped(self, readings: Sequence[Readings]) -> Outliers:
        """Also defective: the frames that trip guards fitted on all of them."""
        guards = Guards.fit(readings)
        tripped = [index for index, each in enumerate(readings) if guards.tripped(each)]
        defective = list(dict.fromkeys(self.defective + tripped))
        return Outliers(defective, [index for index in self.doubtful if index not in defective])

    @property
    def all(self) -> list[int]:
        return self.defective + self.doubtful

    @property
    def probably_good(self) -> int:
        return int(EAGER.defective * len(self.defective) + EAGER.doubtful * len(self.doubtful))


def _tail(distances: Array, wrong: float) -> list[int]:
    """The highest frames, so far down that a share `wrong` of them would be there by chance.

    That is Benjamini and Hochberg's cut: a lone frame must lie very far out, while many are taken from where good
    frames become rare. Defects widen any spread that they take part in, so the search starts from the lowest frames and
    lets the others back in until it settles.
    """
    count, worst_first = len(distances), np.argsort(-distances)
    taken = count - math.ceil(SURELY_GOOD * count)
    while taken:
        rest = distances[worst_first[int(taken * (1 - wrong)) :]]
        chance = np.exp(-np.maximum(_reduced(distances, rest)[worst_first[:taken]], 0))
        unlikely = np.flatnonzero(chance * count <= wrong * np.arange(1, taken + 1))
        still = int(unlikely[-1]) + 1 if len(unlikely) else 0
        if still == taken:
            break
        taken = still
    return [int(index) for index in worst_first[:taken]]


def _reduced(distances: Array, good: Array) -> Array:
    """On the scale of a Gumbel distribution fitted to `good`, where a share exp(-x) lies over a high x."""
    low, median, high = np.quantile(good, [0.25, 0.5, 0.75])
    doubt = min((DOUBTED / len(distances)) ** DOUBT_FADES, MAX_DOUBT)
    scale = max((high - low) / (_HIGH - _LOW), MIN_SPREAD) * (1 + doubt)
    return np.asarray((distances - median) / scale + _MEDIAN)
