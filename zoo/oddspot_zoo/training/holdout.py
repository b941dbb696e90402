"""Fit a recipe so that every distance used for calibration comes from a fit that never saw its part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.heads.algebra import folds_of
from oddspot_zoo.recipes.interface import Fitted, Summed
from oddspot_zoo.training.learner import (
    Example,
    Fitter,
    batches,
    count_parts,
    first_of_each_part,
    measure,
    measure_with_copies,
    parts_of,
    pick,
)

# Under this, each part that a fold lacks lifts its distances, and so the threshold. So there are twice the folds.
FEW_PARTS = 16
HELD_SHARE = 5  # a recipe with one fit holds out one part in this many
COPIES_TO_A_FRAME = 3  # in the threshold: a copy has many changes at once, which few days bring
MAX_BALANCING_VIEWS = 256  # of a frame
STAGE = "Calibrating"


@dataclass(frozen=True)
class Blind:
    """The fit that ships, and what fits that had not seen them make of the frames."""

    fitted: Fitted
    frames: Array
    """Which of the examples were measured: one for each part, or for each that was held out."""
    good: Array
    """[frames, 1 + copies, 2]: distances and peaks."""
    defective: Array
    """A distance for each."""


def fit_blind(
    fit: Fitter,
    examples: Sequence[Example],
    rng: np.random.Generator,
    progress: Progress = silent,
    defective: Sequence[Example] = (),
) -> Blind:
    """A recipe that can be taught learns from `defective` too."""
    # More shots of a part are no more evidence of how parts vary.
    first = np.isin(np.arange(len(examples)), first_of_each_part(examples))
    if fit.needs.folds == 1:
        return _fit_once(fit, examples, first, rng, defective)

    folds = fit.needs.folds * (2 if first.sum() < FEW_PARTS else 1)
    fold = _with_accepted_in_turn(in_runs(examples, folds, rng), examples)
    masks = [fold == number for number in np.unique(fold)]
    taught = bool(defective) and fit.needs.teachable
    # Which fit does not see each defect. The last, which ships, sees all of them or none.
    hidden = folds_of(parts_of(defective), len(masks)) if taught else np.full(len(defective), len(masks))

    def fit_one(task: tuple[int, np.random.Generator]) -> Fitted:
        number, own = task
        learnt = examples if number == len(masks) else pick(examples, ~masks[number])
        return fit(learnt, own, pick(defective, hidden != number) if taught else None)

    results = parallel_map(fit_one, enumerate(rng.spawn(len(masks) + 1)), fit.workers)
    unseen = [pick(examples, held & first) for held in masks]
    fits = _balanced(list(track(results, STAGE, len(masks) + 1, progress)), unseen)

    def held_out(number: int) -> Array:
        # The last fit matters only for near-identical frames, where two fits differ by more than the frames do.
        own = measure(fits[-1], unseen[number])[:, None]
        return np.maximum(measure_with_copies(fits[number], unseen[number]), own)

    good = np.concatenate(list(parallel_map(held_out, range(len(masks)), fit.workers)))
    bad = [measure(fits[number], [example])[0, 0] for number, example in zip(hidden, defective, strict=True)]
    return Blind(fits[-1], np.concatenate([np.flatnonzero(held & first) for held in masks]), good, np.array(bad))


def _fit_once(
    fit: Fitter, examples: Sequence[Example], first: Array, rng: np.random.Generator, defective: Sequence[Example]
) -> Blind:
    free = np.array([not example.accepted for example in examples])
    fold = np.full(len(examples), HELD_SHARE)
    fold[free] = in_runs(pick(examples, free), HELD_SHARE, rng)
    held = fold == 0 if (first & (fold == 0)).sum() > 1 else fold <= np.unique(fold)[1]  # a spread takes two
    fitted = fit(pick(examples, ~held), rng)
    bad = measure(fitted, defective)[:, 0] if defective else np.empty(0)
    return Blind(fitted, np.flatnonzero(held & first), measure_with_copies(fitted, pick(examples, held & first)), bad)


def _with_accepted_in_turn(fold: Array, examples: Sequence[Example]) -> Array:
    """They are few, and a fit that lacked most of them would know nothing of their lot."""
    accepted, numbers = np.array([example.accepted for example in examples]), np.unique(fold)
    return np.where(accepted, numbers[in_turn(examples, len(numbers))], fold)


def _balanced(fits: Sequence[Fitted], unseen: Sequence[Sequence[Example]]) -> Sequence[Fitted]:
    """If they are sums: all weighed alike, by what each fold's fit makes of the examples that it has not seen."""
    sums = [fitted for fitted in fits if isinstance(fitted, Summed)]
    if not sums:
        return fits

    def addends(number: int) -> Array:
        groups = [example.features.take(slice(-MAX_BALANCING_VIEWS, None)) for example in unseen[number]]
        return np.concatenate([sums[number].addends(views) for views in batches(groups)])

    found = np.concatenate(list(parallel_map(addends, range(len(unseen)))))
    return [fitted.balanced(found) for fitted in sums]


def one_for_each_part(values: Array) -> Array:
    """From [parts, 1 + copies, 2]. Copies show how a part may look tomorrow, but they are no more parts."""
    ranks = np.arange(1, len(values) + 1) / (len(values) + 1)
    pooled = np.concatenate([values[:, :1].repeat(COPIES_TO_A_FRAME, 1), values[:, 1:]], 1)
    with_copies = np.quantile(pooled.reshape(-1, 2), ranks, 0, method="weibull")
    return np.asarray(np.maximum(with_copies, np.sort(values[:, 0], 0)))  # they may raise a rank, but never lower it


def cross_validate(
    fit: Fitter, examples: Sequence[Example], fold: Array, rng: np.random.Generator, trusted: Array | None = None
) -> Array:
    """Each frame's distance, by a fit on the other folds' frames, or on the `trusted` ones among them."""
    masks = [fold == number for number in np.unique(fold)]

    def blind(task: tuple[Array, np.random.Generator]) -> Array:
        held, own = task
        others = ~held if trusted is None or count_parts(pick(examples, ~held & trusted)) < 2 else ~held & trusted
        return measure(fit(pick(examples, others), own), pick(examples, held))[:, 0]

    results = parallel_map(blind, zip(masks, rng.spawn(len(masks)), strict=True), fit.workers)
    distances = np.empty(len(examples))
    for held, values in zip(masks, results, strict=True):
        distances[held] = values
    return distances


def in_runs(examples: Sequence[Example], folds: int, rng: np.random.Generator) -> Array:
    """A fold for each frame, the same for the frames of one part."""
    return folds_of(parts_of(examples), folds, int(rng.integers(count_parts(examples))))


def in_turn(examples: Sequence[Example], folds: int) -> Array:
    """Likewise, but with neighbours in different folds: a short spell of other light is then never unknown."""
    return np.unique(parts_of(examples), return_inverse=True)[1] % folds
