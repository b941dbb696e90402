"""What a recipe must provide. Preprocessing, screening, calibration, checking and writing are done for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot_export.detector.network import Network
from oddspot_export.errors import TrainingError
from oddspot_export.progress import Progress, silent
from oddspot_zoo.backbones.backbone import Backbone
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature, Features, Gathered

MIN_SIDE, MAX_SIDE = 64, 512  # under this a backbone has too few cells; over it, tiles are quicker and see as much
MAX_SEED = 2**32 - 1  # what Keras takes


@dataclass(frozen=True)
class Job:
    """The circumstances of a training run."""

    seed: int = 0
    backbones: StrPath | None = None
    progress: Progress = silent
    scratch: Path | None = None
    """A file in which a long fit may keep its state, to resume from."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise TrainingError(f"a seed runs from 0 to {MAX_SEED}, not {self.seed}")


@dataclass(frozen=True)
class Needs:
    """How a recipe wants to be fed."""

    folds: int
    """Fits whose held-out frames calibrate a last fit on all. With 1, the only fit is the one that ships."""
    concurrent: bool = False
    """Whether fits may run side by side, on threads."""
    capacity: int = 400
    """The most views that one fit is given: more cost time and add little."""
    augment_to: int = 0
    """Each frame gets one disturbed copy, and more as long as the views stay within this many."""
    flawed: int = 0
    """About how many views to draw flaws on."""
    teachable: bool = False
    """Whether it learns from real defects too."""


@dataclass(frozen=True)
class Samples:
    """What one fit learns from."""

    good: Gathered
    parts: Array
    """A number for each of `good`, shared by the views of one part."""
    disturbed: Array
    """Whether each of `good` is from a disturbed copy."""
    flawed: Gathered
    """Views of the same frames with flaws drawn on them."""
    unflawed: Gathered
    """Those views before the drawing."""
    marks: Array
    """How much each block of each of `flawed` has to teach about flaws."""
    defective: Sequence[Features] | None = None
    """The views of each real defective frame. None unless defects teach; a fold's fit may be left with none."""


@dataclass(frozen=True)
class Credit:
    """For the pretrained weights in a model."""

    origin: str
    licence: str

    @classmethod
    def of(cls, backbone: Backbone) -> Credit:
        return cls(f"features from {backbone.weights.repository}", f"backbone: {backbone.weights.licence}")


class Fitted(Protocol):
    @property
    def settings(self) -> Mapping[str, Any]:
        """For the model's metadata."""

    def measure(self, features: Features) -> tuple[Array, Array]:
        """Each view's distance and map, [n] and [n, 1, rows, columns]."""

    def network(self) -> Network: ...

    def checkpoint(self) -> tuple[str, bytes]:
        """The network in its framework's own format: a suffix and the file."""


@runtime_checkable
class Summed(Fitted, Protocol):
    """A fit whose distance is a sum, which can be weighed only once its terms have been seen on new parts."""

    def addends(self, features: Features) -> Array:
        """A row for each view."""

    def balanced(self, addends: Array) -> Fitted:
        """Given those of good views, each from a fit that had not seen its part."""


class Recipe(Protocol):
    """A frozen dataclass whose fields are the user's options. One of them is `side`."""

    name: ClassVar[str]
    needs: ClassVar[Needs]

    @property
    def backbone(self) -> Backbone | None: ...

    @property
    def features(self) -> tuple[Feature, ...]: ...

    @property
    def credit(self) -> Credit: ...

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The network's input for a window of this size."""

    def fitter(self, embedder: Embedder, job: Job) -> Callable[[Samples], Fitted]:
        """For one series of fits, such as a cross-validation's, which may share a costly set-up."""


def check_side(side: int) -> None:
    if not MIN_SIDE <= side <= MAX_SIDE:
        raise TrainingError(f"side runs from {MIN_SIDE} to {MAX_SIDE} pixels, not {side}")
