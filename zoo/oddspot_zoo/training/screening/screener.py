"""The recipes that screening fits many times over. Each is a part of `fast`, and reads its features."""

from dataclasses import dataclass, replace

from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.quadratic import Quadratic
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.fast import Fast


@dataclass(frozen=True)
class Novelty(Fast):
    """How unlike the others a frame is. A rare kind of good part is novel too."""

    needs = replace(Fast.needs, capacity=240)  # rough fits will do
    terms = tuple(term for term in Fast.terms if term.head in (Residual, Levels))


@dataclass(frozen=True)
class Damage(Novelty):
    """How much a frame looks flawed. Defects take up so few cells that learning them hardly hides them."""

    terms = tuple(term for term in Fast.terms if term.head is Quadratic)
