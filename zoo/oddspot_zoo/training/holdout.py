"""Fit a recipe so that every distance used for calibration comes from a fit that never saw its part."""

from collections.abc import Sequence

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.heads.algebra import folds_of
from oddspot_zoo.recipes.interface import Fitted
from oddspot_zoo.training.learner import Example, Fitter, count_parts, first_of_each_part, measure, parts_of, pick

# Under this, each part that a fold lacks lifts its distances, and so the threshold. So there are twice the folds.
FEW_PARTS = 16
HELD_SHARE = 5  # a recipe with one fit holds out one part in this many


def fit_blind(
    fit: Fitter, examples: Sequence[Example], rng: np.random.Generator, progress: Progress = silent
) -> tuple[Fitted, Array]:
    """The fit that ships, and a held-out distance and peak, [parts, 2], for each part that calibrates it."""
    # More shots of a part are no more evidence of how parts vary.
    first = np.isin(np.arange(len(examples)), first_of_each_part(examples))
    if fit.needs.folds == 1:
        fold = in_runs(examples, HELD_SHARE, rng)
        held = fold == 0 if (first & (fold == 0)).sum() > 1 else fold <= np.unique(fold)[1]  # a spread takes two
        fitted = fit(pick(examples, ~held), rng)
        return fitted, measure(fitted, pick(examples, held & first))
    folds = fit.needs.folds * (2 if first.sum() < FEW_PARTS else 1)
    held_out = cross_validate(fit, examples, in_runs(examples, folds, rng), rng, progress)[first]
    fitted = fit(examples, rng)
    # Matters only for near-identical frames, where two fits differ by more than the frames do.
    return fitted, np.maximum(held_out, measure(fitted, pick(examples, first)))


def cross_validate(
    fit: Fitter,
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
        others = ~held if trusted is None or count_parts(pick(examples, ~held & trusted)) < 2 else ~held & trusted
        return measure(fit(pick(examples, others), own), pick(examples, held))

    workers = None if fit.needs.concurrent else 1
    results = parallel_map(blind, zip(masks, rng.spawn(len(masks)), strict=True), workers)
    held_out = np.empty((len(examples), 2))
    for held, values in zip(masks, track(results, "Calibrating", len(masks), progress), strict=True):
        held_out[held] = values
    return held_out


def in_runs(examples: Sequence[Example], folds: int, rng: np.random.Generator) -> Array:
    """A fold for each frame, the same for the frames of one part."""
    return folds_of(parts_of(examples), folds, int(rng.integers(count_parts(examples))))


def in_turn(examples: Sequence[Example], folds: int) -> Array:
    """Likewise, but with neighbours in different folds: a short spell of other light is then never unknown."""
    return np.unique(parts_of(examples), return_inverse=True)[1] % folds
