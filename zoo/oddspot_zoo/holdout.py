"""Fit a recipe so that every distance used for calibration comes from a fit that never saw its frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from threadpoolctl import threadpool_limits

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.calibration import odd_ones
from oddspot_export.dataset import MIN_IMAGES
from oddspot_export.progress import Progress, track
from oddspot_zoo.recipes import Fitted, Recipe, Samples
from oddspot_zoo.samples import Example

RUN = 5
HELD_SHARE = 5  # a recipe with one fit holds out one frame in this many


@dataclass(frozen=True)
class Outcome:
    fitted: Fitted
    held_out: Array
    """[frames, 2]: distance and peak."""
    good: list[Example]
    odd: list[tuple[Example, float]]
    """Frames that look defective, with their distances. They calibrate nothing."""


# BLAS threads wait for each other by spinning, which makes a fit ten times slower on a machine with other work.
@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def fit_blind(recipe: Recipe, examples: Sequence[Example], seed: int, progress: Progress) -> Outcome:
    rng = np.random.default_rng(seed)
    good = list(examples)
    if recipe.folds == 1:
        return _fit_once(recipe, good, rng)
    held_out = _cross_validate(recipe, good, rng, progress)
    odd = [(good[index], float(held_out[index, 0])) for index in odd_ones(held_out[:, 0])]
    if odd:
        # Left in, a defect would be learnt as normal, and it has already bent the other folds.
        good = [example for example in good if all(example is not other for other, _ in odd)]
        held_out = _cross_validate(recipe, good, rng, progress)
    fitted = _fit(recipe, good, rng)
    # Matters only for near-identical frames, where two fits differ by more than the frames do.
    return Outcome(fitted, np.maximum(held_out, measure(fitted, good)), good, odd)


def measure(fitted: Fitted, examples: Sequence[Example]) -> Array:
    """[frames, 2]: each frame's distance and peak, the highest over its windows."""
    rows = []
    step = max(1, 64 // examples[0].windows)
    for first in range(0, len(examples), step):
        batch = examples[first : first + step]
        pair = fitted.measure(np.concatenate([example.samples[: example.windows] for example in batch]))
        rows.append(np.stack([values.reshape(len(batch), -1).max(1) for values in pair], 1))
    return np.concatenate(rows).astype(float)


def _cross_validate(recipe: Recipe, examples: list[Example], rng: np.random.Generator, progress: Progress) -> Array:
    fold = _folds(examples, recipe.folds, rng)
    masks = [fold == number for number in np.unique(fold)]

    def blind(task: tuple[Array, np.random.Generator]) -> Array:
        held, own = task
        return measure(_fit(recipe, _pick(examples, ~held), own), _pick(examples, held))

    results = parallel_map(blind, zip(masks, rng.spawn(len(masks)), strict=True), None if recipe.concurrent else 1)
    held_out = np.empty((len(examples), 2))
    for held, values in zip(masks, track(results, "Calibrating", len(masks), progress), strict=True):
        held_out[held] = values
    return held_out


def _fit_once(recipe: Recipe, examples: list[Example], rng: np.random.Generator) -> Outcome:
    held = _folds(examples, HELD_SHARE, rng) == 0
    if held.sum() < 2:
        held[[0, -1]] = True
    fitted = _fit(recipe, _pick(examples, ~held), rng)
    measured = measure(fitted, examples)
    odd = odd_ones(measured[:, 0])
    normal = ~np.isin(np.arange(len(examples)), odd)
    calibrating = held & normal if (held & normal).any() else held
    named = [(examples[index], float(measured[index, 0])) for index in odd]
    return Outcome(fitted, measured[calibrating], _pick(examples, normal), named)


def runs(frames: Array, folds: int) -> Array:
    """A fold for each of these frame numbers, dealt out in short runs.

    Shots of one part follow each other and must not vouch for each other; but each fold must come from all through
    the shift, or it would measure a drift that the last fit has seen.
    """
    total = int(frames.max()) + 1
    return np.asarray(frames * min(total, folds * max(1, total // (RUN * folds))) // total % folds)


def _folds(examples: Sequence[Example], count: int, rng: np.random.Generator) -> Array:
    """Identical frames share a fold."""
    first: dict[bytes, int] = {}
    numbers = np.array([first.setdefault(example.digest, len(first)) for example in examples])
    if len(first) < MIN_IMAGES:  # too few different frames to keep copies together
        numbers = np.arange(len(examples))
    total = int(numbers.max()) + 1
    return runs((numbers + rng.integers(total)) % total, count)


def _fit(recipe: Recipe, examples: Sequence[Example], rng: np.random.Generator) -> Fitted:
    each = len(examples[0].samples)
    chosen = np.sort(rng.permutation(each * len(examples))[: recipe.capacity])
    samples = np.stack([examples[index // each].samples[index % each] for index in chosen])
    return recipe.fit(Samples(samples, chosen // each, np.concatenate([example.changes for example in examples])))


def _pick(examples: Sequence[Example], chosen: Array) -> list[Example]:
    return list(compress(examples, chosen))
