"""Turn frames into the examples that a recipe learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.detector.variation import blemished, shifted
from oddspot_export.preprocess.cutter import Cutter, workers_for
from oddspot_export.progress import track
from oddspot_export.shots import Shot
from oddspot_zoo.training.learner import Example, Learner

MAX_COPIES = 4  # more shifts of the same few parts teach nothing new
STAGE = "Reading good images"


def read_to_fit(
    learner: Learner, shots: Sequence[Shot], stage: str = STAGE, parts: Array | None = None
) -> list[Example]:
    """With shifted copies and drawn blemishes. Unless `parts` says otherwise, each frame is a part of its own."""
    examples = _read(learner, shots, stage, _copies_for(learner, len(shots)), learner.recipe.needs.blemishes)
    if parts is None:
        return examples
    return [replace(example, part=part) for example, part in zip(examples, parts.tolist(), strict=True)]


def read_to_score(learner: Learner, shots: Sequence[Shot], stage: str, gain: Array | None = None) -> list[Example]:
    """As they are, or with each of the three colours multiplied by its `gain`."""
    return _read(learner, shots, stage, gain=gain)


def has_enough_copies(learner: Learner, examples: Sequence[Example]) -> bool:
    """False if these are so few of those that were read together that each needs more copies or blemishes."""
    copies = len(examples[0].features) // examples[0].windows - 1
    blemishes = sum(len(example.changes) for example in examples)
    return copies >= _copies_for(learner, len(examples)) and 2 * blemishes >= learner.recipe.needs.blemishes


def _copies_for(learner: Learner, frames: int) -> int:
    views = frames * len(learner.plan.windows)
    return min(MAX_COPIES, max(0, learner.recipe.needs.augment_to // views - 1))


def _read(
    learner: Learner, shots: Sequence[Shot], stage: str, copies: int = 0, blemishes: int = 0, gain: Array | None = None
) -> list[Example]:
    plan, embedder, cutter = learner.plan, learner.embedder, Cutter(learner.plan)

    def read(number: int) -> Example:
        cut, rng = cutter.read(shots[number]), np.random.default_rng([learner.job.seed, number])
        views = cut.views if gain is None else cut.views * gain[:, None, None]
        versions = [views, *(shifted(views, rng) for _ in range(copies))]
        features = embedder.to_keep((view for version in versions for view in version), len(versions) * len(views))

        share = (number + 1) * blemishes // len(shots) - number * blemishes // len(shots)  # evenly dealt
        chosen = rng.integers(len(views), size=share)
        marked = embedder.to_keep((blemished(views[index, None], rng)[0] for index in chosen), share)
        return Example(shots[number], number, cut.readings, len(views), features, marked - features.take(chosen))

    examples = parallel_map(read, range(len(shots)), workers_for(plan.frame, plan.view_pixels))
    return list(track(examples, stage, len(shots), learner.job.progress))
