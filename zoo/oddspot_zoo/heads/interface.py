"""What a head must provide."""

from dataclasses import dataclass
from typing import Protocol, Self

from oddspot.frames import Array


@dataclass(frozen=True)
class Evidence:
    """What a head learns from: one feature, as [views, channels, rows, columns]."""

    good: Array
    parts: Array
    """A number for each of `good`, shared by the views of one part."""
    flawed: Array
    """Views of the same frames with flaws drawn on them."""
    unflawed: Array
    """Those views before the drawing."""
    marks: Array
    """[views, rows, columns]: how much each cell of `flawed` has to teach about flaws. Most have 0."""
    seed: int = 0


@dataclass(frozen=True)
class Oddness:
    """A head may leave any of these to the others."""

    distance: Array | None = None
    """[views]"""
    cells: Array | None = None
    """[views, 1, rows, columns], on a logarithmic scale."""
    veto: Array | None = None
    """[views], in spreads. It stands beside the sum, and the higher one counts: for rare signs that a sum dilutes."""


class Gauge(Protocol):
    """A head once it is fitted."""

    @property
    def spread(self) -> float:
        """The least that its distances are taken to vary on good views, however alike those are."""

    def measure(self, features: Array) -> Oddness:
        """From [views, channels, rows, columns], in the NumPy that `oddspot_export.graph.tracing` translates.

        This one method calibrates the detector and, traced, becomes its nodes.
        """


class Head(Gauge, Protocol):
    @classmethod
    def fit(cls, evidence: Evidence) -> Self: ...
