"""Turn image files into the samples that a recipe learns from."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.progress import Progress, track
from oddspot_export.variation import blemished, shifted

MAX_COPIES = 4


@dataclass(frozen=True)
class Example:
    """One frame."""

    path: Path
    samples: Array
    """One for each window, then the same again for each shifted copy."""
    changes: Array
    """What drawn blemishes added to some of them."""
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
    blemishes: int = 0,
    seed: int = 0,
) -> list[Example]:
    def read(numbered: tuple[int, Path]) -> Example:
        number, path = numbered
        readings = cutter.read(path)
        views = readings.pop("views")
        rng = np.random.default_rng([seed, number])
        versions = [views, *(shifted(views, rng) for _ in range(copies))]
        samples = np.concatenate([embed(view[None]) for version in versions for view in version])
        count = (number + 1) * blemishes // len(paths) - number * blemishes // len(paths)  # evenly dealt
        chosen = rng.integers(len(views), size=count)
        changes = [embed(blemished(views[index, None], rng)) - samples[index] for index in chosen]
        return Example(
            path,
            samples,
            np.concatenate([samples[:0], *changes]),
            len(views),
            readings,
            hashlib.sha256(views.data).digest(),
        )

    return list(track(parallel_map(read, enumerate(paths)), stage, len(paths), progress))


def copies_for(views: int, wanted: int) -> int:
    """How many shifted copies bring `views` near to `wanted`."""
    return min(MAX_COPIES, max(0, wanted // views - 1))
