"""The first step of training: settle the layout, screen the frames, and take the recipe's features of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from oddspot.frames import Array
from oddspot_export.dataset import MIN_IMAGES, some_of
from oddspot_export.detector.challenge import set_aside
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import survey
from oddspot_export.shots import Shot, evenly
from oddspot_zoo.recipes.fast import Fast
from oddspot_zoo.recipes.interface import Job, Recipe
from oddspot_zoo.training.learner import Example, Learner, first_of_each_part, parts_of, pick
from oddspot_zoo.training.reading import read_to_fit, read_to_score
from oddspot_zoo.training.screening.likeness import look_alikes
from oddspot_zoo.training.screening.screen import screen

MAX_PIXELS_HELD = 2000 * 176**2  # in views: keeps training under 2 GB however many images there are
MAX_DEFECTS, MAX_ACCEPTED = 200, 200  # fewer where frames have many views
ACCEPTED_SHARE, MAX_REPEATS = 0.3, 8  # accepted frames are read again, with other copies, until they are this share
FOR_SCALE = 20  # good frames that defects are compared beside
NAMED = 10  # the most images that one note lists


@dataclass(frozen=True)
class Selection:
    """What became of the frames that are not learnt from."""

    unseen: list[Shot]
    """Kept for the challenge: their parts are in neither the fit nor the calibration."""
    defective: list[Shot]
    sound: int
    """How many passed screening or were accepted, `unseen` included."""
    probably_good: int
    """How many parts that were left out are likely to be good after all."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Course:
    """What one network learns from."""

    learner: Learner
    examples: list[Example]
    defective: list[Example]


@dataclass(frozen=True)
class Lessons:
    plan: Plan
    courses: list[Course]
    """One for each of the plan's groups, all of the same frames."""
    selection: Selection
    draws: np.random.Generator
    """Copied before use, so the same lessons always give the same fit."""


def read(
    shots: Sequence[Shot],
    recipe: Recipe,
    layout: Layout,
    job: Job,
    *,
    accepted: Sequence[Shot] = (),
    defective: Sequence[Shot] = (),
) -> Lessons:
    """`accepted` frames are good by a person's word, so they are not screened."""
    plan, rng = survey([*shots, *accepted], layout, recipe.view_size), np.random.default_rng(job.seed)
    # Screening takes the features of `fast`, so for that recipe the frames are read only once.
    same = isinstance(recipe, Fast) and not plan.groups
    screener = Learner.of(recipe, plan, job) if same else screener_for(plan, job)
    room = MAX_PIXELS_HELD // max(plan.view_pixels, screener.plan.view_pixels)

    notes: list[str] = []
    shots = at_most(shots, max(MIN_IMAGES, room), "images", notes)
    accepted = at_most(accepted, max(MIN_IMAGES, min(MAX_ACCEPTED, room // 4)), "accepted images", notes)
    defective = at_most(defective, max(MIN_IMAGES, min(MAX_DEFECTS, room // 4)), "defective images", notes)
    examples, selection = _screened(shots, screener, rng)
    selection = replace(selection, sound=selection.sound + len(accepted), notes=(*notes, *selection.notes))
    if same and not accepted:
        return Lessons(plan, [_course(screener, examples, defective)], selection, rng)

    sound, parts = [example.shot for example in examples], parts_of(examples)
    del examples  # or two sets of features would be held at once
    learners = [Learner.of(recipe, each, job) for each in plan.apart]
    courses = [_course(each, _with_accepted(each, sound, parts, accepted), defective) for each in learners]
    return Lessons(plan, courses, selection, rng)


def screener_for(plan: Plan, job: Job) -> Learner:
    """`fast`, with one network for all of the plan's windows."""
    window = plan.windows[0]
    return Learner.of(Fast(), replace(plan, view=Fast().view_size(window.height, window.width), groups=()), job)


def one_blas_thread() -> threadpool_limits:
    """BLAS threads wait for each other by spinning, which makes a fit ten times slower on a machine with other work.

    They also add up in another order, so the model would depend on the number of cores.
    """
    return threadpool_limits(1, "blas")


def at_most(shots: Sequence[Shot], count: int, name: str, notes: list[str]) -> list[Shot]:
    if count < len(shots):
        notes.append(f"Used {count} of the {len(shots)} {name}, evenly spaced: more would add little.")
    return evenly(shots, count)


def _screened(shots: Sequence[Shot], screener: Learner, rng: np.random.Generator) -> tuple[list[Example], Selection]:
    with one_blas_thread():
        screened = screen(screener, shots, rng)
    notes = []
    if screened.repeats:
        notes.append(f"Images left out because they repeat another shot of the same part: {screened.repeats}.")
    if screened.doubtful:
        notes.append(f"Left out as unusual, in case they are defective: {some_of(screened.doubtful, NAMED)}")

    parts, first = parts_of(screened.good), first_of_each_part(screened.good)
    aside = first[set_aside(screened.distances[first])]
    unseen = [screened.good[index].shot for index in aside]
    selection = Selection(unseen, screened.defective, len(screened.good), screened.probably_good, tuple(notes))
    return pick(screened.good, ~np.isin(parts, parts[aside])), selection


def _with_accepted(learner: Learner, sound: Sequence[Shot], parts: Array, accepted: Sequence[Shot]) -> list[Example]:
    wanted = ACCEPTED_SHARE / (1 - ACCEPTED_SHARE) * len(sound)
    repeats = min(MAX_REPEATS, max(1, round(wanted / max(1, len(accepted)))))
    own_parts = np.tile(parts.max() + 1 + np.arange(len(accepted)), repeats)
    examples = read_to_fit(learner, [*sound, *list(accepted) * repeats], "Preparing", np.append(parts, own_parts))
    return [replace(example, accepted=number >= len(sound)) for number, example in enumerate(examples)]


def _course(learner: Learner, examples: list[Example], defective: Sequence[Shot]) -> Course:
    bad = read_to_score(learner, defective, "Reading defects") if defective else []
    if bad and learner.recipe.needs.teachable:
        # Two shots of one defect must not vouch for each other. Some good frames give the scale of likeness.
        parts = look_alikes([*bad, *evenly(examples, FOR_SCALE)])[0]
        bad = [replace(example, part=part) for example, part in zip(bad, parts.tolist(), strict=False)]
    return Course(learner, examples, bad)
