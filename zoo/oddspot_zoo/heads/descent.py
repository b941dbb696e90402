"""For heads that learn by gradient descent to tell flawed cells from good ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells, whitener
from oddspot_zoo.heads.interface import Evidence

GOOD_CELLS = 12_000  # about as many as a descent looks at
MIN_MARK = 1e-3  # a cell that a flaw barely touches would never be drawn
MOMENTUM, MEMORY = 0.9, 0.99  # Adam's two rates of decay
WARM_UP = 20  # steps


@dataclass(frozen=True)
class Cells:
    """Single cells, as [cells, channels], centred and whitened. Where they lay in the view is forgotten."""

    whiten: Array
    mean: Array
    """[channels, 1], after whitening."""
    good: Array
    flawed: Array
    unflawed: Array
    """The same cells as `flawed`, before the drawing."""
    chances: Array
    """With which each of `flawed` should be drawn."""

    @classmethod
    def of(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        x, marks = as_cells(evidence.good), evidence.marks.reshape(len(evidence.marks), -1)
        good = x[rng.integers(len(x), size=GOOD_CELLS), :, rng.integers(x.shape[2], size=GOOD_CELLS)]
        mean = good.mean(0)
        whiten = whitener(good.T[None])
        views, cells = np.nonzero(marks >= min(MIN_MARK, marks.max()))
        pairs = (as_cells(each)[views, :, cells] for each in (evidence.flawed, evidence.unflawed))
        good, flawed, unflawed = ((each - mean) @ whiten.T for each in (good, *pairs))
        chances = marks[views, cells].astype(float) + MIN_MARK**2
        return cls(whiten, whiten @ mean[:, None], good, flawed, unflawed, chances / chances.sum())


def descend(weights: Sequence[Array], gradients: Callable[[int], Sequence[Array]], steps: int, rate: float) -> None:
    """Adam, in place, at a rate that falls to nothing. `gradients` is given the step's number."""
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    for step in range(steps):
        size = rate * min(1, (step + 1) / WARM_UP) * (1 - step / steps) * (1 - MEMORY ** (step + 1)) ** 0.5
        for weight, gradient, mean, square in zip(weights, gradients(step), means, squares, strict=True):
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - MEMORY) * (gradient * gradient - square)
            weight -= size * mean / (np.sqrt(square) + 1e-8)


def errors(logits: Array, flawed: int) -> Array:
    """The gradient of the logistic loss, for a batch that starts with so many flawed cells."""
    chances: Array = 0.5 + 0.5 * np.tanh(logits / 2)
    chances[:flawed] -= 1
    return chances
