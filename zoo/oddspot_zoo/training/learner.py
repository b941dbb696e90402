"""A recipe that is ready for one camera's frames, and the examples that it learns from."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from oddspot.archive import cores
from oddspot.frames import Array
from oddspot_export.preprocess.cutter import Readings
from oddspot_export.preprocess.plan import Plan
from oddspot_export.shots import Shot
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Features, Gathered
from oddspot_zoo.recipes.interface import Fitted, Job, Needs, Recipe, Samples

BATCH = 32  # views measured at once
MAX_SURE = 0.5  # of the views of a fit: those that are taken first for being of accepted frames
# For all fits that run side by side, and what one takes for each pixel of a view: so more cores need no more memory.
FITTING_BYTES, FIT_PIXEL_BYTES = 1200 << 20, 5000


class Flawed(NamedTuple):
    """Some of a frame's views with flaws drawn on them."""

    features: Features
    marks: Array
    """As in `Samples`."""
    sources: Array
    """Which view each was drawn on."""


@dataclass(frozen=True)
class Example:
    """One frame, read."""

    shot: Shot
    part: int
    """Equal for look-alike frames, once screening has found them."""
    readings: Readings
    windows: int
    copies: int
    features: Features
    """Of each window, then the same again for each disturbed copy. Of very many windows, a copy has only some."""
    flawed: Flawed
    accepted: bool = False
    """Whether a person has passed it, so that it must be learnt."""

    @property
    def original(self) -> Features:
        return self.features.take(slice(self.windows))


@dataclass(frozen=True)
class Learner:
    recipe: Recipe
    embedder: Embedder
    job: Job

    @classmethod
    def of(cls, recipe: Recipe, plan: Plan, job: Job) -> Learner:
        """The backbone's weights are fetched here, if they are not on this machine yet."""
        trunk = recipe.backbone.load(job.backbones, job.progress) if recipe.backbone else None
        return cls(recipe, Embedder(trunk, recipe.features, plan), job)

    @property
    def plan(self) -> Plan:
        return self.embedder.plan

    def fitter(self) -> Fitter:
        """A new one for each series of fits, so that none depends on another series."""
        room = FITTING_BYTES // (FIT_PIXEL_BYTES * math.prod(self.plan.view))
        workers = max(1, min(cores(), room)) if self.recipe.needs.concurrent else 1
        return Fitter(self.recipe.needs, self.recipe.fitter(self.embedder, self.job), workers)


@dataclass(frozen=True)
class Fitter:
    needs: Needs
    fit_samples: Callable[[Samples], Fitted]
    workers: int = 1
    """How many fits may run side by side."""

    def __call__(
        self, examples: Sequence[Example], rng: np.random.Generator, defective: Sequence[Example] | None = None
    ) -> Fitted:
        """On as many of their views as the recipe takes."""
        each = len(examples[0].features)
        order = rng.permutation(each * len(examples))
        sure = np.isin(order // each, [index for index in first_of_each_part(examples) if examples[index].accepted])
        sure &= order % each < examples[0].windows
        sure &= np.cumsum(sure) <= MAX_SURE * self.needs.capacity
        chosen = np.sort(np.append(order[sure], order[~sure])[: self.needs.capacity])
        frames, views = np.divmod(chosen, each)
        samples = Samples(
            good=Gathered([(examples[frame].features, views[frames == frame]) for frame in np.unique(frames)]),
            parts=parts_of(examples)[frames],
            disturbed=views >= examples[0].windows,
            flawed=Gathered([(each.flawed.features, np.arange(len(each.flawed.sources))) for each in examples]),
            unflawed=Gathered([(each.features, each.flawed.sources) for each in examples]),
            marks=np.concatenate([each.flawed.marks for each in examples]),
            defective=None if defective is None else [each.original for each in defective],
        )
        return self.fit_samples(samples)


def batches(groups: Sequence[Features]) -> Iterator[Features]:
    """All the views of these equal groups in order, a few at a time."""
    together = max(1, BATCH // len(groups[0]))
    for first in range(0, len(groups), together):
        features = groups[first] if together == 1 else Features.join(groups[first : first + together])
        yield from (features.take(slice(start, start + BATCH)) for start in range(0, len(features), BATCH))


def measure(fitted: Fitted, examples: Sequence[Example]) -> Array:
    """[frames, 2]: each frame's distance and peak, the highest over its windows."""
    return np.asarray(_by_view(fitted, [example.original for example in examples]).max(1))


def measure_with_copies(fitted: Fitted, examples: Sequence[Example]) -> Array:
    """[frames, 1 + copies, 2]: likewise, for each frame and then its copies."""
    views, windows = _by_view(fitted, [example.features for example in examples]), examples[0].windows
    originals = views[:, :windows].max(1, keepdims=True)
    copies = views[:, windows:].reshape(len(examples), examples[0].copies, -1, 2)
    # The windows that a copy lacks count as they were.
    highest = copies.max(2) if copies.shape[2] == windows else np.maximum(copies.max(2), originals)
    return np.concatenate([originals, highest], 1)


def _by_view(fitted: Fitted, groups: Sequence[Features]) -> Array:
    rows = [np.stack([distances, maps.max((1, 2, 3))], 1) for distances, maps in map(fitted.measure, batches(groups))]
    return np.concatenate(rows).reshape(len(groups), -1, 2).astype(float)


def parts_of(examples: Sequence[Example]) -> Array:
    return np.array([example.part for example in examples])


def count_parts(examples: Sequence[Example]) -> int:
    return len({example.part for example in examples})


def first_of_each_part(examples: Sequence[Example]) -> Array:
    """Their indices."""
    return np.unique(parts_of(examples), return_index=True)[1]


def pick(examples: Sequence[Example], chosen: Array) -> list[Example]:
    return list(compress(examples, chosen))
