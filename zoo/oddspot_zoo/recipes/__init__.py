"""What a recipe must provide. Each has a folder here and a line in `recipe_table.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot_export.errors import TrainingError
from oddspot_export.network import Network
from oddspot_export.preprocess.plan import Plan
from oddspot_export.progress import Progress


@dataclass(frozen=True)
class Job:
    """What a recipe is told about a training run."""

    seed: int
    backbones: StrPath | None
    progress: Progress
    output: Path

    @property
    def scratch(self) -> Path:
        """Where a long fit may keep its state, to resume from. It is removed once the model is written."""
        return self.output.with_name(f".{self.output.name}.resume")


@dataclass(frozen=True)
class Samples:
    """What one fit learns from, as the recipe's embedder gave it."""

    good: Array
    parts: Array
    """A number for each of `good`, shared by the samples of one part."""
    changes: Array
    """What drawn blemishes added to some samples of the same frames."""


class Fitted(Protocol):
    def measure(self, samples: Array) -> tuple[Array, Array]:
        """Each sample's distance and map, [n] and [n, 1, rows, columns]."""

    def network(self) -> Network: ...

    def checkpoint(self) -> tuple[str, bytes]:
        """The network in its framework's own format: a suffix and the file."""


class Recipe(Protocol):
    """Built as `Recipe(job, **options)`. Preprocessing, calibration, checking and writing are done for it."""

    folds: int
    """Fits whose held-out frames calibrate a last fit on all. With 1, the only fit is the one that ships."""
    concurrent: bool
    """Whether fits may run side by side, on threads."""
    capacity: int
    """The most samples that one fit is given."""
    augment_to: int
    """With fewer samples than this, shifted copies are added."""
    blemishes: int
    """About how many blemishes to draw on good views, for `Samples.changes`."""
    origin: str
    licence: str
    settings: dict[str, Any]

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The network's input for a window of this size."""

    def embedder(self, plan: Plan) -> Callable[[Array], Array]:
        """The frozen step from a view, [1, 3, h, w], to a sample. It runs once a view, on many threads."""

    def fit(self, samples: Samples) -> Fitted: ...


def check_side(side: int) -> int:
    if not 64 <= side <= 512:
        raise TrainingError(f"side runs from 64 to 512 pixels, not {side}")
    return side
