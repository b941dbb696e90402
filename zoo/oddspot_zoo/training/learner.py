"""A recipe that is ready for one camera's frames, and the examples that it learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from oddspot.frames import Array
from oddspot_export.preprocess.cutter import Readings
from oddspot_export.preprocess.plan import Plan
from oddspot_export.shots import Shot
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Features
from oddspot_zoo.recipes.interface import Fitted, Job, Needs, Recipe, Samples

BATCH = 64  # views measured at once


@dataclass(frozen=True)
class Example:
    """One frame, read."""

    shot: Shot
    part: int
    """Equal for look-alike frames, once screening has found them."""
    readings: Readings
    windows: int
    features: Features
    """Of each window, then the same again for each shifted copy."""
    changes: Features
    """What drawn blemishes added to some of them."""

    @property
    def unshifted(self) -> Features:
        return self.features.take(slice(self.windows))


@dataclass(frozen=True)
class Learner:
    recipe: Recipe
    embedder: Embedder
    job: Job

    @classmethod
    def of(cls, recipe: Recipe, plan: Plan, job: Job) -> "Learner":
        """The backbone's weights are fetched here, if they are not on this machine yet."""
        trunk = recipe.backbone.load(job.backbones, job.progress) if recipe.backbone else None
        return cls(recipe, Embedder(trunk, recipe.features, plan), job)

    @property
    def plan(self) -> Plan:
        return self.embedder.plan

    def fitter(self) -> "Fitter":
        """A new one for each series of fits, so that none depends on another series."""
        return Fitter(self.recipe.needs, self.recipe.fitter(self.embedder, self.job))


@dataclass(frozen=True)
class Fitter:
    needs: Needs
    fit_samples: Callable[[Samples], Fitted]

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator) -> Fitted:
        """On as many of their views as the recipe takes."""
        each = len(examples[0].features)
        chosen = np.sort(rng.permutation(each * len(examples))[: self.needs.capacity])
        frames, views = np.divmod(chosen, each)
        good = Features.join([examples[frame].features.take(views[frames == frame]) for frame in np.unique(frames)])
        changes = Features.join([example.changes for example in examples])
        return self.fit_samples(Samples(good, parts_of(examples)[frames], changes))


def measure(fitted: Fitted, examples: Sequence[Example]) -> Array:
    """[frames, 2]: each frame's distance and peak, the highest over its windows."""
    windows, rows = examples[0].windows, []
    together = max(1, BATCH // windows)
    for first in range(0, len(examples), together):
        group = [example.unshifted for example in examples[first : first + together]]
        features = group[0] if len(group) == 1 else Features.join(group)
        for start in range(0, len(features), BATCH):
            distances, maps = fitted.measure(features.take(slice(start, start + BATCH)))
            rows.append(np.stack([distances, maps.max((1, 2, 3))], 1))
    return np.asarray(np.concatenate(rows).reshape(len(examples), windows, 2).max(1), float)


def parts_of(examples: Sequence[Example]) -> Array:
    return np.array([example.part for example in examples])


def count_parts(examples: Sequence[Example]) -> int:
    return len({example.part for example in examples})


def first_of_each_part(examples: Sequence[Example]) -> Array:
    """Their indices."""
    return np.unique(parts_of(examples), return_index=True)[1]


def pick(examples: Sequence[Example], chosen: Array) -> list[Example]:
    return list(compress(examples, chosen))
