"""A cell's energy along a few directions, trained so that good cells lie near the middle and flawed ones far from it.

It ignores where a cell lies, which suits goods that are never in the same place. Being a distance, it also rises for
defects that are like no drawn flaw. With x a view's features as [channels, cells]:

    e = sum over directions of (V x - m)^2
    distance = soft maximum over cells of log e
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import FLOOR, as_cells, energy, soft_maximum, toward_flaws
from oddspot_zoo.heads.descent import Cells, descend, errors
from oddspot_zoo.heads.interface import Evidence, Oddness

DIRECTIONS = 32  # more cost time and find no more
STEPS, RATE = 150, 0.06  # the rate is a share of the weights' size. Longer training fits the drawings, not defects
FLAWED, HARD, GOOD = 128, 64, 192  # cells in a batch
# A view is judged by its worst cell, so the good cells that look worst get more attention. They change as it learns.
HARD_CELLS, HARD_EVERY = 600, 50
SLOPE, BOUNDARY = 3.0, 1.7  # logit = SLOPE (log e - BOUNDARY)
SHARPNESS = 8  # nearly the maximum: other heads see to what is spread out


@dataclass(frozen=True)
class Quadratic:
    directions: Array
    """V"""
    middle: Array
    """m"""
    spread = 0.03

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        rng = np.random.default_rng(evidence.seed)
        cells = Cells.of(evidence, rng)
        v = toward_flaws(cells.flawed - cells.unflawed, DIRECTIONS, cells.chances).T.copy()
        flawed = rng.choice(len(cells.flawed), (STEPS, FLAWED), p=cells.chances)
        hard = rng.permutation(len(cells.good))

        def gradients(step: int) -> list[Array]:
            if step and step % HARD_EVERY == 0:
                hard[:] = np.argsort(-np.square(cells.good @ v).sum(1))
            good = np.append(hard[rng.integers(HARD_CELLS, size=HARD)], rng.integers(len(cells.good), size=GOOD))
            x = np.concatenate([cells.flawed[flawed[step]], cells.good[good]])
            y = x @ v
            energies = (y * y).sum(1) + FLOOR
            return [x.T @ (y * (errors(SLOPE * (np.log(energies) - BOUNDARY), FLAWED) / energies)[:, None])]

        descend([v], gradients, STEPS, RATE * float(v.std()))
        return cls(v.T @ cells.whiten, v.T @ cells.mean)

    def measure(self, features: Array) -> Oddness:
        views, _, rows, columns = features.shape
        logs = np.log(energy(self.directions @ as_cells(features) - self.middle))
        return Oddness(soft_maximum(logs, SHARPNESS), logs.reshape(views, 1, rows, columns))
