"""Features averaged over large patches. A faint defect that spreads over a part has no peak, but it moves these.

With x a view's features as [channels, cells], and P averaging them over overlapping patches:

    e = sum over directions of (V x P - m)^2      V whitens, then favours what drawn flaws change
    distance = soft maximum over patches of log e
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells, energy, most_changed, patches_of, soft_maximum, toward_flaws, whitener
from oddspot_zoo.heads.interface import Evidence, Oddness

PATCH = 0.5  # of the view's side
SHARPNESS = 3  # a spreading defect shows in several patches


@dataclass(frozen=True)
class Pooled:
    patches: Array
    """P"""
    directions: Array
    """V"""
    middle: Array
    """m"""
    spread = 0.03

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        patches = patches_of(evidence.good.shape[2:], PATCH)
        good, flawed, unflawed = (as_cells(x) @ patches for x in (evidence.good, evidence.flawed, evidence.unflawed))
        mean = good.mean((0, 2))[:, None]
        whiten = whitener(good - mean)
        directions = toward_flaws(most_changed(whiten @ (flawed - unflawed))) @ whiten
        return cls(patches, directions, directions @ mean)

    def measure(self, features: Array) -> Oddness:
        energies = energy(self.directions @ (as_cells(features) @ self.patches) - self.middle)
        return Oddness(soft_maximum(np.log(energies), SHARPNESS))
