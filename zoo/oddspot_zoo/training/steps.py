"""Training in steps. Each takes values and gives values, so it can be repeated, or run on frames in memory.

    lessons = read(shots, Fast(), Layout(), Job())
    candidate = challenge(calibrate(fit(lessons)))
    write_detector(candidate, path)

The last two are in `oddspot_export.detector`, since wrapping a foreign model takes them too.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from threadpoolctl import threadpool_limits

import oddspot
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.dataset import MIN_IMAGES, some_of
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.calibration import FALSE_REJECT_RATE, Calibration
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.challenge import set_aside
from oddspot_export.detector.guards import Guards
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import survey
from oddspot_export.shots import Shot, evenly
from oddspot_zoo.recipes.fast import Fast
from oddspot_zoo.recipes.interface import Fitted, Job, Recipe
from oddspot_zoo.training.holdout import fit_blind
from oddspot_zoo.training.learner import Example, Learner, first_of_each_part, measure, parts_of, pick
from oddspot_zoo.training.reading import read_to_fit, read_to_score
from oddspot_zoo.training.screening.screen import screen

MAX_PIXELS_HELD = 2000 * 176**2  # in views: keeps training under 2 GB however many images there are
NAMED = 10  # the most images that one note lists


@dataclass(frozen=True)
class Selection:
    """What became of the frames that are not learnt from."""

    unseen: list[Shot]
    """Kept for the challenge: their parts are in neither the fit nor the calibration."""
    defective: list[Shot]
    sound: int
    """How many passed screening, `unseen` included."""
    probably_good: int
    """How many parts that were left out are likely to be good after all."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Lessons:
    learner: Learner
    examples: list[Example]
    selection: Selection
    draws: np.random.Generator
    """Copied before use, so the same lessons always give the same fit."""


@dataclass(frozen=True)
class Fit:
    learner: Learner
    fitted: Fitted
    held_out: Array
    """[parts, 2]: distances and peaks from fits that had not seen the part."""
    guards: Guards
    good: list[Shot]
    selection: Selection


def read(shots: Sequence[Shot], recipe: Recipe, layout: Layout, job: Job) -> Lessons:
    """Settle the layout, screen the frames, and take the recipe's features of the sound ones."""
    plan = survey(shots, layout, recipe.view_size)
    if isinstance(recipe, Fast):  # whose features are the ones that screening takes, so the frames are read once
        return _screened(shots, Learner.of(recipe, plan, job), plan)
    window = plan.windows[0]
    screener = Learner.of(Fast(), replace(plan, view=Fast().view_size(window.height, window.width)), job)
    lessons = _screened(shots, screener, plan)
    sound, parts = [example.shot for example in lessons.examples], parts_of(lessons.examples)
    learner = Learner.of(recipe, plan, job)
    lessons = replace(lessons, learner=learner, examples=[])  # or both recipes' features would be held at once
    return replace(lessons, examples=read_to_fit(learner, sound, "Preparing", parts))


def fit(lessons: Lessons) -> Fit:
    """Fit the recipe and the guards, and measure each part with a fit that has not seen it."""
    learner, draws = lessons.learner, copy.deepcopy(lessons.draws)
    with one_blas_thread():
        fitted, held_out = fit_blind(learner.fitter(), lessons.examples, draws, learner.job.progress)
    guards = Guards.fit([example.readings for example in lessons.examples])
    good = [example.shot for example in lessons.examples]
    return Fit(learner, fitted, held_out, guards, good, lessons.selection)


def calibrate(
    fit: Fit, rate: float = FALSE_REJECT_RATE, defective: Sequence[Shot] = (), licence: str = "not stated"
) -> Candidate:
    """Set the score's scale and the threshold. `licence` is that of the images."""
    recipe, plan, selection = fit.learner.recipe, fit.learner.plan, fit.selection
    calibration = Calibration.fit(fit.held_out[:, 0], fit.held_out[:, 1], rate, selection.probably_good)
    notes = list(selection.notes)
    if defective:
        bad = read_to_score(fit.learner, defective, "Reading defects")
        tripped = [fit.guards.tripped(example.readings) for example in bad]
        distances = np.where(tripped, calibration.score.invert(MAX_SCORE), measure(fit.fitted, bad)[:, 0])
        calibration = calibration.below(distances)
        notes += _placement_notes(calibration, defective, distances)
    notes += calibration.caveats()
    if plan.pose and plan.pose.turn:
        notes.append("The part turns from frame to frame, so the model finds it and turns it back.")
    blueprint = Blueprint(
        recipe.name,
        plan,
        calibration,
        fit.guards,
        licence=f"{licence} ({recipe.credit.licence})",
        origin=f"oddspot {oddspot.__version__}, {selection.sound} good images, {recipe.credit.origin}",
        settings={**fit.fitted.settings, "seed": fit.learner.job.seed},
    )
    with one_blas_thread():
        network = fit.fitted.network()
    return Candidate(blueprint, network, fit.good, selection.unseen, tuple(notes))


def _screened(shots: Sequence[Shot], screener: Learner, plan: Plan) -> Lessons:
    """`plan` is that of the recipe that will be fitted, whose views may be the larger."""
    notes, rng = [], np.random.default_rng(screener.job.seed)
    kept = evenly(shots, max(MIN_IMAGES, MAX_PIXELS_HELD // max(plan.view_pixels, screener.plan.view_pixels)))
    if len(kept) < len(shots):
        notes.append(f"Used {len(kept)} of the {len(shots)} images, evenly spaced: more would add little.")
    with one_blas_thread():
        screened = screen(screener, kept, rng)
    if screened.repeats:
        notes.append(f"Images left out because they repeat another shot of the same part: {screened.repeats}.")
    if screened.doubtful:
        notes.append(f"Left out as unusual, in case they are defective: {some_of(screened.doubtful, NAMED)}")

    parts, first = parts_of(screened.good), first_of_each_part(screened.good)
    aside = first[set_aside(screened.distances[first])]
    unseen = [screened.good[index].shot for index in aside]
    selection = Selection(unseen, screened.defective, len(screened.good), screened.probably_good, tuple(notes))
    return Lessons(screener, pick(screened.good, ~np.isin(parts, parts[aside])), selection, rng)


def one_blas_thread() -> threadpool_limits:
    """BLAS threads wait for each other by spinning, which makes a fit ten times slower on a machine with other work.

    They also add up in another order, so the model would depend on the number of cores.
    """
    return threadpool_limits(1, "blas")


def _placement_notes(calibration: Calibration, bad: Sequence[Shot], distances: Array) -> list[str]:
    looks_good, caught = calibration.looks_good(distances), calibration.score(distances) > calibration.threshold
    rejected = int((calibration.score(calibration.held_out) > calibration.threshold).sum())
    notes = [
        f"The threshold catches {caught.sum()} of {len(bad)} defective images and rejects {rejected} of "
        f"{len(calibration.held_out)} held-out good ones."
    ]
    if (missed := ~caught & ~looks_good).any():
        notes.append(f"Missed at this false-reject rate: {some_of(compress(bad, missed), NAMED)}")
    if looks_good.any():
        notes.append(f"Looks like a good part, so it moved nothing: {some_of(compress(bad, looks_good), NAMED)}")
    return notes
