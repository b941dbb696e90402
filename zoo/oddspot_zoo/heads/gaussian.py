"""A plain Gaussian model, with a mean for each cell and one covariance for all. It only sharpens the heatmap.

With x a view's features, W whitening and M each cell's mean:

    cells = log mean over channels of (W x - M)^2
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells, energy, whitener
from oddspot_zoo.heads.interface import Evidence, Oddness


@dataclass(frozen=True)
class Gaussian:
    whiten: Array
    mean: Array
    spread = 1.0

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        x = as_cells(evidence.good)
        whiten = whitener(x - x.mean(0)) / np.float32(np.sqrt(x.shape[1]))
        return cls(whiten, whiten @ x.mean(0))

    def measure(self, features: Array) -> Oddness:
        views, _, rows, columns = features.shape
        energies = energy(self.whiten @ as_cells(features) - self.mean)
        return Oddness(cells=np.log(energies).reshape(views, 1, rows, columns))
