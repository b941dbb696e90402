"""Fit a recipe so that every distance used for calibration comes from a fit that never saw its part."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.recipes import Fitted, Recipe, Samples
from oddspot_zoo.samples import Example

RUN = 5
FEW_PARTS = 16
HELD_SHARE = 5  # a recipe with one fit holds out one part in this many
BATCH = 64  # views measured at once


def fit_blind(
    recipe: Recipe, examples: Sequence[Example], rng: np.random.Generator, progress: Progress = silent
) -> tuple[Fitted, Array]:
    """The fit that ships, and a held-out distance and peak, [parts, 2], for each part that calibrates it."""
    # More shots of a part are no more evidence of how parts vary.
    first = np.zeros(len(examples), bool)
    first[np.unique([example.part for example in examples], return_index=True)[1]] = True
    if recipe.folds == 1:
        fold = in_runs(examples, HELD_SHARE, rng)
        held = fold == 0 if (first & (fold == 0)).sum() > 1 else fold <= np.unique(fold)[1]
        fitted = fit(recipe, pick(examples, ~held), rng)
        return fitted, measure(fitted, pick(examples, held & first))
    # With few parts, each one that a fold lacks lifts its distances, and so the threshold. Those fits are quick too.
    folds = recipe.folds * (2 if first.sum() < FEW_PARTS else 1)
    held_out = cross_validate(recipe, examples, in_runs(examples, folds, rng), rng, progress)[first]
    fitted = fit(recipe, examples, rng)
    # Matters only for near-identical frames, where two fits differ by more than the frames do.
    return fitted, np.maximum(held_out, measure(fitted, pick(examples, first)))


def cross_validate(
    recipe: Recipe,
    examples: Sequence[Example],
    fold: Array,
    rng: np.random.Generator,
    progress: Progress = silent,
    trusted: Array | None = None,
) -> Array:
    """[frames, 2]: each frame measured by a fit on the other folds' frames, or on the `trusted` ones among them."""
    masks = [fold == number for number in np.unique(fold)]

    def blind(task: tuple[Array, np.random.Generator]) -> Array:
        held, own = task
        others = ~held if trusted is None or parts_in(pick(examples, ~held & trusted)) < 2 else ~held & trusted
        return measure(fit(recipe, pick(examples, others), own), pick(examples, held))

    results = parallel_map(blind, zip(masks, rng.spawn(len(masks)), strict=True), None if recipe.concurrent else 1)
    held_out = np.empty((len(examples), 2))
    for held, values in zip(masks, track(results, "Calibrating", len(masks), progress), strict=True):
        held_out[held] = values
    return held_out


def fit(recipe: Recipe, examples: Sequence[Example], rng: np.random.Generator) -> Fitted:
    each = len(examples[0].samples)
    chosen = np.sort(rng.permutation(each * len(examples))[: recipe.capacity])
    samples = np.stack([examples[index // each].samples[index % each] for index in chosen])
    parts = np.array([example.part for example in examples])[chosen // each]
    return recipe.fit(Samples(samples, parts, np.concatenate([example.changes for example in examples])))


def measure(fitted: Fitted, examples: Sequence[Example]) -> Array:
    """[frames, 2]: each frame's distance and peak, the highest over its windows."""
    views = [view for example in examples for view in example.samples[: example.windows]]
    rows = []
    for first in range(0, len(views), BATCH):
        pair = fitted.measure(np.stack(views[first : first + BATCH]))
        rows.append(np.stack([values.reshape(len(values), -1).max(1) for values in pair], 1))
    return np.asarray(np.concatenate(rows).reshape(len(examples), -1, 2).max(1), float)


def runs(parts: Array, folds: int) -> Array:
    """A fold for each of these part numbers, dealt out in short runs.

    One part turned over or lit anew is no look-alike, but its shots still follow each other. Yet each fold must come
    from all through the shift, or it would measure a drift that the last fit has seen.
    """
    total = int(parts.max()) + 1
    return np.asarray(parts * min(total, folds * max(1, total // (RUN * folds))) // total % folds)


def parts_in(examples: Sequence[Example]) -> int:
    return len({example.part for example in examples})


def pick(examples: Sequence[Example], chosen: Array) -> list[Example]:
    return list(compress(examples, chosen))


def in_runs(examples: Sequence[Example], folds: int, rng: np.random.Generator) -> Array:
    """A fold for each frame, the same for the frames of one part."""
    numbers = _part_numbers(examples)
    total = int(numbers.max()) + 1
    return runs((numbers + rng.integers(total)) % total, folds)


def in_turn(examples: Sequence[Example], folds: int) -> Array:
    """Likewise, but with neighbours in different folds: a short spell of other light is then never unknown."""
    return _part_numbers(examples) % folds


def _part_numbers(examples: Sequence[Example]) -> Array:
    return np.unique([example.part for example in examples], return_inverse=True)[1]
