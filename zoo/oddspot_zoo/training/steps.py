"""Training in steps. Each takes values and gives values, so it can be repeated, or run on frames in memory.

    lessons = read(shots, Fast(), Layout(), Job())
    candidate = challenge(calibrate(fit(lessons)))
    write_detector(candidate, path)

The first is in `lessons`. The last two are in `oddspot_export.detector`, since wrapping takes them too.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

import oddspot
from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.dataset import some_of
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.baseline import baseline
from oddspot_export.detector.calibration import FALSE_REJECT_RATE, Calibration, Scale
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.guards import Guards
from oddspot_export.detector.network import Network
from oddspot_export.preprocess.cutter import Cutter, Readings, workers_for
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.interface import Fitted
from oddspot_zoo.training.holdout import Blind, fit_blind, one_for_each_part
from oddspot_zoo.training.learner import Example, measure, pick
from oddspot_zoo.training.lessons import NAMED, Course, Lessons, one_blas_thread

AS_IT_IS = Scale(0, 1)


@dataclass(frozen=True)
class Judge:
    """One group's fit. Where there are several, each is counted in its own spreads, so that none drowns another."""

    fitted: Fitted
    distance: Scale = AS_IT_IS
    peak: Scale = AS_IT_IS

    def standard(self, measured: Array) -> Array:
        """Of [..., 2] distances and peaks."""
        return np.stack([self.distance.spreads(measured[..., 0]), self.peak.spreads(measured[..., 1])], -1)

    def network(self) -> Network:
        network = self.fitted.network()
        return network if self.distance is AS_IT_IS else network.standardised(self.distance, self.peak)


@dataclass(frozen=True)
class Fit:
    lessons: Lessons
    judges: list[Judge]
    held_out: Array
    """[parts, 2]: distances and peaks from fits that had not seen the part."""
    accepted: Array
    """Likewise, the distances of the accepted frames alone."""
    defective: Array
    """And those of the defective ones."""


def fit(lessons: Lessons) -> Fit:
    """Fit the recipe, and measure each part with a fit that has not seen it."""
    courses = lessons.courses
    if len(courses) > 1 and courses[0].defective and courses[0].learner.recipe.needs.teachable:
        return _fit_where_defects_lie(lessons)
    blinds = [_blind(course, lessons) for course in courses]
    judges = _judges(blinds)
    bad = [judge.distance.spreads(blind.defective) for judge, blind in zip(judges, blinds, strict=True)]
    return _together(lessons, judges, blinds, reduce(np.maximum, bad))


def calibrate(
    fit: Fit, rate: float = FALSE_REJECT_RATE, licence: str = "not stated", mm_per_pixel: float | None = None
) -> Candidate:
    """Set the guards, the score's scale and the threshold. `licence` is that of the images."""
    plan, selection, course = fit.lessons.plan, fit.lessons.selection, fit.lessons.courses[0]
    recipe, good = course.learner.recipe, list({example.shot: example for example in course.examples}.values())
    readings, sure = _readings(fit.lessons, good), np.array([example.accepted for example in good])
    guards = Guards.fit(list(compress(readings, ~sure)), list(compress(readings, sure)))
    calibration = Calibration.fit(fit.held_out[:, 0], fit.held_out[:, 1], rate, selection.probably_good, fit.accepted)
    notes = list(selection.notes)
    if course.defective:
        tripped = [guards.tripped(each) for each in _readings(fit.lessons, course.defective)]
        distances = np.where(tripped, calibration.score.invert(MAX_SCORE), fit.defective)
        if not recipe.needs.teachable:
            calibration = calibration.below(distances)
        notes += _catch_notes(calibration, [each.shot for each in course.defective], distances, recipe.needs.teachable)
    notes += calibration.caveats()
    if plan.pose and plan.pose.turn:
        notes.append("The part turns from frame to frame, so the model finds it and turns it back.")
    if plan.tally:
        count = np.median([each.amount or 0 for each in readings])
        notes.append(f"Frames usually show {count:.0f} of these parts on a belt, so the model counts them too.")
    if plan.groups:
        notes.append(f"The regions are of {len(plan.groups)} kinds, so each kind is learnt for itself.")
    blueprint = Blueprint(
        recipe.name,
        plan,
        calibration,
        guards,
        licence=f"{licence} ({recipe.credit.licence})",
        origin=f"oddspot {oddspot.__version__}, {selection.sound} good images, {recipe.credit.origin}",
        settings={**fit.judges[0].fitted.settings, "seed": course.learner.job.seed},
        baseline=baseline([each.glance for each in readings], calibration),
        mm_per_pixel=mm_per_pixel,
        learnt=tuple(sorted(each.mark for each in readings)),
    )
    with one_blas_thread():
        networks = [judge.network() for judge in fit.judges]
    return Candidate(blueprint, networks, [example.shot for example in good], selection.unseen, tuple(notes))


def _blind(course: Course, lessons: Lessons) -> Blind:
    """The same draws for every course, so that all hold out the same frames."""
    learner, draws = course.learner, copy.deepcopy(lessons.draws)
    with one_blas_thread():
        return fit_blind(learner.fitter(), course.examples, draws, learner.job.progress, course.defective)


def _judges(blinds: Sequence[Blind]) -> list[Judge]:
    if len(blinds) == 1:
        return [Judge(blinds[0].fitted)]
    return [Judge(blind.fitted, *map(Scale.fit, one_for_each_part(blind.good).T)) for blind in blinds]


def _together(lessons: Lessons, judges: list[Judge], blinds: Sequence[Blind], defective: Array) -> Fit:
    """A frame is as odd as its oddest group, so one false-reject rate holds for the whole frame."""
    copies = min(blind.good.shape[1] for blind in blinds)
    good = np.max([judge.standard(blind.good[:, :copies]) for judge, blind in zip(judges, blinds, strict=True)], 0)
    accepted = np.array([lessons.courses[0].examples[frame].accepted for frame in blinds[0].frames])
    # Accepted frames were picked for scoring high, so they are no sample of the line.
    return Fit(lessons, judges, one_for_each_part(good[~accepted]), good[accepted, 0, 0], defective)


def _fit_where_defects_lie(lessons: Lessons) -> Fit:
    """A defective frame's other regions are sound, and would teach nonsense. Untaught fits tell which one is not."""
    courses = lessons.courses
    untaught = _judges([_blind(replace(course, defective=[]), lessons) for course in courses])
    pairs = zip(untaught, courses, strict=True)
    odd = [judge.standard(measure(judge.fitted, course.defective))[:, 0] for judge, course in pairs]
    where, distances = np.argmax(odd, 0), np.empty(len(odd[0]))
    own = [replace(each, defective=pick(each.defective, where == number)) for number, each in enumerate(courses)]
    blinds = [_blind(course, lessons) for course in own]
    judges = _judges(blinds)
    for number, (judge, blind) in enumerate(zip(judges, blinds, strict=True)):
        distances[where == number] = judge.distance.spreads(blind.defective)
    return _together(lessons, judges, blinds, distances)


def _readings(lessons: Lessons, examples: Sequence[Example]) -> list[Readings]:
    """Those of whole frames, where an example has only its own group's."""
    plan = lessons.plan
    if not plan.groups:
        return [example.readings for example in examples]
    cutter, workers = Cutter(plan), workers_for(plan.frame, plan.view_pixels)
    return list(parallel_map(lambda example: cutter.read(example.shot).readings, examples, workers))


def _catch_notes(calibration: Calibration, bad: Sequence[Shot], distances: Array, taught: bool) -> list[str]:
    looks_good, caught = calibration.looks_good(distances), calibration.score(distances) > calibration.threshold
    rejected = int((calibration.score(calibration.held_out) > calibration.threshold).sum())
    unseen = ", each judged by a fit that had not seen it," if taught else ""
    notes = [
        f"The threshold catches {caught.sum()} of {len(bad)} defective images{unseen} and rejects {rejected} of "
        f"{len(calibration.held_out)} held-out good ones."
    ]
    if (missed := ~caught & ~looks_good).any():
        notes.append(f"Missed at this false-reject rate: {some_of(compress(bad, missed), NAMED)}")
    if looks_good.any():
        notes.append(f"Looks like a good part, so check that it is not: {some_of(compress(bad, looks_good), NAMED)}")
    return notes
