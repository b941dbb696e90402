"""Turn image files into the samples that a recipe learns from."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oddspot.archive import parallel_map
from oddspot.detector import pixels_for
from oddspot.frames import Array
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.progress import Progress, track

MAX_COPIES = 4
MAX_SHIFT = 0.04  # of the view's side


@dataclass(frozen=True)
class Example:
    """One frame."""

    path: Path
    samples: Array
    """One for each window, then the same again for each shifted copy."""
    windows: int
    readings: Mapping[str, Array]
    """What the guards go by."""
    digest: bytes
    """Equal for identical frames."""


def read_examples(
    paths: Sequence[Path],
    cutter: Cutter,
    embed: Callable[[Array], Array],
    progress: Progress,
    stage: str,
    copies: int = 0,
    seed: int = 0,
) -> list[Example]:
    def read(numbered: tuple[int, Path]) -> Example:
        number, path = numbered
        readings = cutter(pixels_for(cutter.plan.frame, path)[0])
        views = readings.pop("views")
        rng = np.random.default_rng([seed, number])
        versions = [views, *(_shifted(views, rng) for _ in range(copies))]
        samples = np.concatenate([embed(view[None]) for version in versions for view in version])
        return Example(path, samples, len(views), readings, hashlib.sha256(views).digest())

    return list(track(parallel_map(read, enumerate(paths)), stage, len(paths), progress))


def copies_for(views: int, wanted: int) -> int:
    """How many shifted copies bring `views` near to `wanted`."""
    return min(MAX_COPIES, max(0, wanted // views - 1))


def _shifted(views: Array, rng: np.random.Generator) -> Array:
    """Moved by whole pixels, which blurs nothing. A few frames cannot show every position that a part may take."""
    height, width = views.shape[2:]
    down, across = (max(1, round(MAX_SHIFT * side)) for side in (height, width))
    top, left = rng.integers(2 * down + 1), rng.integers(2 * across + 1)
    padded = np.pad(views, ((0, 0), (0, 0), (down, down), (across, across)), "reflect")
    return np.ascontiguousarray(padded[:, :, top : top + height, left : left + width])
