"""The parity gate: what each engine computes from a file, against what its source computes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_export.errors import ExportError

TOLERANCE = 1e-3  # of a score: well over float32's rounding, and far under the spread of good frames


@dataclass(frozen=True)
class Difference:
    """One comparison. `value` is the largest difference found, or a count for verdicts."""

    engine: str
    reference: str
    quantity: str
    value: float
    limit: float
    inputs: int

    @property
    def passed(self) -> bool:
        return self.value <= self.limit  # false for NaN


def enforce(differences: Sequence[Difference]) -> tuple[Difference, ...]:
    failed = [difference for difference in differences if not difference.passed]
    if failed:
        causes = "; ".join(
            f"{d.quantity} on {d.engine} differ from {d.reference} by {d.value:.3g} (allowed {d.limit:.3g})"
            for d in failed
        )
        raise ExportError(f"the parity gate failed, so nothing was written: {causes}")
    return tuple(differences)


def largest(actual: Sequence[object], expected: Sequence[object]) -> float:
    return float(np.abs(np.subtract(np.array(actual), np.array(expected))).max())


def exercise(frames: Sequence[Array]) -> Iterator[Array]:
    """Each good frame, and a copy with a faint to gross blemish, so that both verdicts are reached."""
    rng = np.random.default_rng(0)
    for frame, strength in zip(frames, np.linspace(1, 0.2, len(frames)), strict=True):
        yield frame
        height, width = (max(2, round(side * strength / 4)) for side in frame.shape[:2])
        top, left = (round(rng.uniform(0.3, 0.6) * side) for side in frame.shape[:2])
        marked = frame.copy()
        patch = marked[top : top + height, left : left + width]
        opposite = frame.min() if patch.mean() > (frame.min() / 2 + frame.max() / 2) else frame.max()
        patch[:] = patch * (1 - strength) + opposite * strength
        yield marked
