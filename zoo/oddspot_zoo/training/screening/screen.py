"""The steps of screening, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddspot.frames import Array
from oddspot_export.dataset import MIN_IMAGES, some_of
from oddspot_export.detector.calibration import MIN_SPREAD, Scale
from oddspot_export.detector.outliers import SURELY_GOOD, WARY, Outliers
from oddspot_export.errors import TrainingError
from oddspot_export.shots import Shot
from oddspot_zoo.training.holdout import cross_validate, in_turn
from oddspot_zoo.training.learner import Example, Learner, count_parts, parts_of, pick
from oddspot_zoo.training.reading import has_enough_copies, read_to_fit
from oddspot_zoo.training.screening.likeness import look_alikes
from oddspot_zoo.training.screening.mixture import check_one_product
from oddspot_zoo.training.screening.screener import Damage, Novelty
from oddspot_zoo.training.screening.subfolders import check_left_out, check_lots, lots_of

FOLDS, LAST_FOLDS = 3, 5  # rough fits find the suspects, and better ones judge them
MIN_PARTS_TO_UNMASK = 12  # fewer leave too little to fit on, and hold too few defects to hide each other
TRUSTED_AT_LAST = 0.82  # of the frames: a little under those that are good in the worst folder that must still work
RARE_KIND_PARTS = 50  # among more, the soundest frames show all but the rarest kinds of good part
EXPLAINED, GROSS = 1.3, 10.0  # in spreads: with its like learnt, and without
MAX_ODD_SHARE, MAX_ODD_FRAMES = 0.25, 9  # past both, more defects than were found are likely to be hidden
STAGE = "Screening the images"


@dataclass(frozen=True)
class Screened:
    good: list[Example]
    distances: Array
    """For each of `good`, from a fit that had not seen its part."""
    defective: list[Shot]
    doubtful: list[Shot]
    probably_good: int
    """How many parts among those two are likely to be good after all."""
    repeats: int
    """How many frames were left out because another shows just the same."""


def screen(learner: Learner, shots: Sequence[Shot], rng: np.random.Generator) -> Screened:
    """`learner` is for `fast`."""
    learner = replace(learner, recipe=Novelty())
    everything = read_to_fit(learner, shots)
    learner.job.progress(STAGE, 0, 1)
    check_one_product(everything)

    parts, stand_ins = look_alikes(everything)
    everything = [replace(example, part=int(part)) for example, part in zip(everything, parts, strict=True)]
    kept, places = np.unique(stand_ins, return_inverse=True)  # `places`: which of `examples` stands for each frame
    examples = [everything[index] for index in kept]
    _check_enough(examples, f"the {len(shots)} images show")
    if not has_enough_copies(learner, examples):
        examples = read_to_fit(learner, [example.shot for example in examples], parts=parts_of(examples))

    pooled = cross_validate(learner.fitter(), examples, in_turn(examples, FOLDS), rng)
    lots = lots_of(everything)
    for root in dict.fromkeys(shot.root for shot in shots):  # a folder that the user named is good by their word
        if len(own := {folder: lot for folder, lot in lots.items() if shots[lot[0]].root == root}) > 1:
            check_lots(learner, everything, own, pooled[places], rng)

    distances = _unmasked(learner, examples, [np.unique(places[lot]) for lot in lots.values()], pooled, rng)
    by_distance = Outliers.among(distances)
    if by_distance.defective and count_parts(examples) >= RARE_KIND_PARTS:
        by_distance = _confirmed(_with_damage(learner, examples, distances, rng), pooled)
    odd = by_distance.with_tripped([example.readings for example in examples])
    defective, doubtful = (
        [shots[frame] for index in indices for frame in np.flatnonzero(places == index).tolist()]
        for indices in (odd.defective, odd.doubtful)
    )
    check_left_out(defective + doubtful, shots)
    if len(odd.defective) > max(MAX_ODD_FRAMES, MAX_ODD_SHARE * len(examples)):
        raise TrainingError(
            f"{len(defective)} of the {len(shots)} good images look defective, so there are probably more that cannot "
            f"be told from good ones. Sort the folder, starting with {some_of(defective, 30)}"
        )

    sound = ~np.isin(np.arange(len(examples)), odd.all)
    good = pick(examples, sound)
    _check_enough(good, f"without {some_of(defective + doubtful)}, which look defective, the images show")
    learner.job.progress(STAGE, 1, 1)
    return Screened(good, distances[sound], defective, doubtful, by_distance.probably_good, len(shots) - len(examples))


def _unmasked(
    learner: Learner, examples: Sequence[Example], lots: Sequence[Array], pooled: Array, rng: np.random.Generator
) -> Array:
    """Defects that are learnt make each other look normal, so measure again with fits on the soundest frames alone."""

    def by_soundest(distances: Array, share: float, folds: int) -> Array:
        trusted = np.zeros(len(examples), bool)
        for lot in lots:  # some of each, or a small lot would be odd as a whole
            trusted[lot] = distances[lot] <= np.quantile(distances if len(lot) < MIN_IMAGES else distances[lot], share)
        fresh = cross_validate(learner.fitter(), examples, in_turn(examples, folds), rng, trusted)
        return _with_rare_kinds_kept(fresh, pooled) if count_parts(examples) < RARE_KIND_PARTS else fresh

    few = count_parts(examples) < MIN_PARTS_TO_UNMASK
    distances = pooled if few else by_soundest(pooled, SURELY_GOOD, FOLDS)
    # So few frames are unfair to the unusual good ones: before any is left out, it is measured by better fits.
    if (outliers := Outliers.among(distances)).defective:
        sound = 1 - len(outliers.all) / len(examples)
        return by_soundest(distances, sound if few else min(sound, TRUSTED_AT_LAST), LAST_FOLDS)
    return distances


def _with_damage(learner: Learner, examples: Sequence[Example], novelty: Array, rng: np.random.Generator) -> Array:
    """Among many parts there are rare kinds, such as the end of a plank, which are as novel as defects."""
    damage = cross_validate(replace(learner, recipe=Damage()).fitter(), examples, in_turn(examples, FOLDS), rng)
    return np.asarray(
        sum(each / max(np.ptp(np.quantile(each, [0.25, 0.75])), MIN_SPREAD) for each in (novelty, damage))
    )


def _confirmed(distances: Array, pooled: Array) -> Outliers:
    """It takes strong evidence that a folder holds defects. Once it does, the subtle ones are sought eagerly."""
    clear, (centre, spread) = Outliers.among(distances, WARY).defective, Scale.fit(pooled)
    # A second lot of a very uniform product lies far from the first, but unlike defects its frames explain each other.
    if not clear or np.median(pooled[clear]) < centre + EXPLAINED * spread:
        return Outliers([], [])
    return Outliers.among(distances)


def _with_rare_kinds_kept(distances: Array, pooled: Array) -> Array:
    """Among few parts, the soundest may hold none of a rare kind. Unlike defects, its frames explain each other."""
    own, together = Scale.fit(distances), Scale.fit(pooled)
    offsets = pooled - together.centre
    explained = (offsets < EXPLAINED * together.spread) & (distances < own.centre + GROSS * own.spread)
    return np.where(explained, np.minimum(distances, own.centre + np.maximum(offsets, own.spread)), distances)


def _check_enough(examples: Sequence[Example], subject: str) -> None:
    if (parts := count_parts(examples)) < MIN_IMAGES:
        raise TrainingError(
            f"{subject} only {parts} different part{'s' * (parts > 1)}, and more shots of one part say nothing of how "
            f"good parts vary: take at least {MIN_IMAGES} different ones, and 100 is better"
        )
