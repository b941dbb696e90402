"""Turn frames into the examples that a recipe learns from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.preprocess.cutter import Cutter, workers_for
from oddspot_export.progress import track
from oddspot_export.shots import Shot
from oddspot_zoo.backbones.features import MARK_SIDE, summed_in_blocks
from oddspot_zoo.training.copies import disturbed
from oddspot_zoo.training.flaws import flawed
from oddspot_zoo.training.learner import Example, Flawed, Learner

MAX_COPIES = 4  # more disturbances of the same few parts teach nothing new
MAX_COPIED_WINDOWS = 128  # of a frame: enough to show what a disturbance does, in a fraction of the time and memory
MAX_FLAWED_PIXELS = 240 * 320**2  # larger views are fewer, to bound the memory
HALF_PRECISION_FROM = 12_000_000  # pixels in the views of all frames: it halves the memory, but slows each fit
STAGE = "Reading good images"


def read_to_fit(
    learner: Learner, shots: Sequence[Shot], stage: str = STAGE, parts: Array | None = None
) -> list[Example]:
    """With disturbed copies and drawn flaws. Unless `parts` says otherwise, each frame is a part of its own."""
    plan, embedder, cutter = learner.plan, learner.embedder, Cutter(learner.plan)
    copies, to_flaw, dtype = _copies_for(learner, len(shots)), _flawed_for(learner), _precision(learner, len(shots))
    windows, copied = len(plan.windows), min(len(plan.windows), MAX_COPIED_WINDOWS)

    def read(number: int) -> Example:
        pixels, rng = shots[number].pixels(plan.frame), np.random.default_rng([learner.job.seed, number])
        some = np.sort(rng.permutation(windows)[:copied])
        others = [cutter(disturbed(pixels, plan, rng)).views[some] for _ in range(copies)]
        cut = cutter(pixels)
        views = list(chain(cut.views, *others))

        share = (number + 1) * to_flaw // len(shots) - number * to_flaw // len(shots)  # evenly dealt
        sources = rng.integers(len(views), size=share)
        drawn = [flawed(views[index], rng) for index in sources]
        marks = summed_in_blocks(np.reshape([each for _, each in drawn], (share, *plan.view)), MARK_SIDE)
        flaws = Flawed(embedder.to_keep([view for view, _ in drawn], dtype), marks, sources)
        return Example(shots[number], number, cut.readings, windows, copies, embedder.to_keep(views, dtype), flaws)

    examples = _each(learner, read, len(shots), stage)
    if parts is None:
        return examples
    return [replace(example, part=part) for example, part in zip(examples, parts.tolist(), strict=True)]


def read_to_score(learner: Learner, shots: Sequence[Shot], stage: str, gain: Array | None = None) -> list[Example]:
    """As they are, or with each of the three colours multiplied by its `gain`."""
    cutter, dtype = Cutter(learner.plan), _precision(learner, len(shots))
    none = Flawed(learner.embedder.to_keep([], dtype), np.empty(0), np.empty(0, int))

    def read(number: int) -> Example:
        cut = cutter.read(shots[number])
        features = learner.embedder.to_keep(cut.views if gain is None else cut.views * gain[:, None, None], dtype)
        return Example(shots[number], number, cut.readings, len(cut.views), 0, features, none)

    return _each(learner, read, len(shots), stage)


def has_enough_copies(learner: Learner, examples: Sequence[Example]) -> bool:
    """False if these are so few of those that were read together that each needs more copies or flaws."""
    drawn = sum(len(example.flawed.sources) for example in examples)
    return examples[0].copies >= _copies_for(learner, len(examples)) and 2 * drawn >= _flawed_for(learner)


def _copies_for(learner: Learner, frames: int) -> int:
    views = frames * len(learner.plan.windows)
    return min(MAX_COPIES, max(1, learner.recipe.needs.augment_to // views - 1))


def _flawed_for(learner: Learner) -> int:
    return min(learner.recipe.needs.flawed, MAX_FLAWED_PIXELS // math.prod(learner.plan.view))


def _precision(learner: Learner, frames: int) -> type[np.floating]:
    return np.float16 if frames * learner.plan.view_pixels > HALF_PRECISION_FROM else np.float32


def _each(learner: Learner, read: Callable[[int], Example], count: int, stage: str) -> list[Example]:
    examples = parallel_map(read, range(count), workers_for(learner.plan.frame, learner.plan.view_pixels))
    return list(track(examples, stage, count, learner.job.progress))
