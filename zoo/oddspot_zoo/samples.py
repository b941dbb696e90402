"""Turn image files into the samples that a recipe learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.plan import Plan
from oddspot_export.progress import track
from oddspot_export.variation import blemished, shifted
from oddspot_zoo.recipes import Job, Recipe

MAX_COPIES = 4
SKETCH_STRIDE = 4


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
    """What the guards go by, and the mean `colour`."""
    part: int
    """Equal for look-alike frames, once screening has found them."""


class Reader:
    """Reads frames as one recipe takes them."""

    def __init__(self, recipe: Recipe, plan: Plan, job: Job) -> None:
        self.recipe, self.plan, self.job = recipe, plan, job
        self._embed = recipe.embedder(plan)

    def copies_for(self, frames: int) -> int:
        """How many shifted copies bring this many frames near to the samples that the recipe wants."""
        return min(MAX_COPIES, max(0, self.recipe.augment_to // (frames * len(self.plan.windows)) - 1))

    def to_fit(self, paths: Sequence[Path], stage: str) -> list[Example]:
        """With shifted copies and drawn blemishes."""
        return self._read(paths, stage, self.copies_for(len(paths)), self.recipe.blemishes)

    def again(self, examples: Sequence[Example], stage: str) -> list[Example]:
        """`to_fit` for frames whose parts are known."""
        fresh = self.to_fit([example.path for example in examples], stage)
        return [replace(new, part=old.part) for new, old in zip(fresh, examples, strict=True)]

    def completed(self, examples: Sequence[Example]) -> list[Example]:
        """Some of this reader's examples, read again if so few need more copies or blemishes than they have."""
        copies = len(examples[0].samples) // examples[0].windows - 1
        blemishes = sum(len(example.changes) for example in examples)
        enough = copies >= self.copies_for(len(examples)) and 2 * blemishes >= self.recipe.blemishes
        return list(examples) if enough else self.again(examples, "Reading good images")

    def to_score(self, paths: Sequence[Path], stage: str, gain: Array | None = None) -> list[Example]:
        """As they are, or with each of the three colours multiplied by its `gain`."""
        return self._read(paths, stage, gain=gain)

    def _read(
        self, paths: Sequence[Path], stage: str, copies: int = 0, blemishes: int = 0, gain: Array | None = None
    ) -> list[Example]:
        cutter = Cutter(self.plan)

        def read(number: int) -> Example:
            readings = cutter.read(paths[number])
            views = readings.pop("views")
            if gain is not None:
                views *= gain[:, None, None]
            readings["colour"] = views[..., ::SKETCH_STRIDE, ::SKETCH_STRIDE].mean((0, 2, 3))
            rng = np.random.default_rng([self.job.seed, number])
            versions = [views, *(shifted(views, rng) for _ in range(copies))]
            embedded = (self._embed(view[None])[0] for version in versions for view in version)
            first = next(embedded)
            # Filled as they come: a list of a thousand tiles' samples would double their memory.
            samples = np.fromiter(chain([first], embedded), (first.dtype, first.shape), len(versions) * len(views))
            count = (number + 1) * blemishes // len(paths) - number * blemishes // len(paths)  # evenly dealt
            chosen = rng.integers(len(views), size=count)
            changes = [self._embed(blemished(views[index, None], rng)) - samples[index] for index in chosen]
            return Example(
                paths[number], samples, np.concatenate([samples[:0], *changes]), len(views), readings, number
            )

        return list(track(parallel_map(read, range(len(paths)), cutter.workers), stage, len(paths), self.job.progress))
