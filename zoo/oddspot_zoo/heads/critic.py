"""A small network that tells good cells from flawed ones.

It can learn many kinds of good cell with flaws in between them, as on print or a circuit board, which no distance
from one middle can. With x a view's features as [channels, cells]:

    logits = w max(U x + b, 0) + c
    distance = soft maximum over cells of the logits
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells, soft_maximum
from oddspot_zoo.heads.descent import Cells, descend, errors
from oddspot_zoo.heads.interface import Evidence, Oddness

HIDDEN = 32
STEPS, RATE = 200, 8e-3
# Cells in a batch. Good cells plus noise count as flawed, or a defect unlike any drawing could look better than good.
NOISY, FLAWED, UNFLAWED, GOOD = 32, 96, 64, 128
SHARPNESS = 0.5  # several suspect cells outweigh one


@dataclass(frozen=True)
class Critic:
    first: Array
    """U"""
    bias: Array
    second: Array
    """w, as one row."""
    offset: float
    spread = 0.1

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        rng = np.random.default_rng(evidence.seed)
        channels = evidence.good.shape[1]
        first = rng.standard_normal((channels, HIDDEN), np.float32) / (2 * math.sqrt(channels))
        second = rng.standard_normal(HIDDEN, np.float32) / math.sqrt(HIDDEN)
        bias, offset = np.zeros(HIDDEN, np.float32), np.zeros(1, np.float32)
        cells = Cells.of(evidence, rng)
        flawed = rng.choice(len(cells.flawed), (STEPS, FLAWED), p=cells.chances)

        def gradients(step: int) -> list[Array]:
            good = cells.good[rng.integers(len(cells.good), size=NOISY + GOOD)]
            noisy = good[:NOISY] + rng.standard_normal((NOISY, channels), np.float32)
            unflawed = cells.unflawed[flawed[step - 1, :UNFLAWED]]  # or the places of flaws would look flawed
            x = np.concatenate([noisy, cells.flawed[flawed[step]], unflawed, good[NOISY:]])
            hidden = np.maximum(x @ first + bias, 0)
            outer = errors(hidden @ second + offset, NOISY + FLAWED)
            inner = (hidden > 0) * outer[:, None] * second
            return [x.T @ inner, inner.sum(0), outer @ hidden, outer.sum(keepdims=True)]

        descend([first, bias, second, offset], gradients, STEPS, RATE)
        return cls(first.T @ cells.whiten, bias[:, None] - first.T @ cells.mean, second[None], float(offset[0]))

    def measure(self, features: Array) -> Oddness:
        hidden = np.maximum(self.first @ as_cells(features) + self.bias, 0)
        return Oddness(soft_maximum((self.second @ hidden).reshape(len(features), -1), SHARPNESS) + self.offset)
