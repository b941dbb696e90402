"""Set a model's threshold again from new good frames, with no retraining."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from oddspot.archive import parallel_map
from oddspot.detector import Detector
from oddspot.drift import Glance
from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot.metadata import ModelInfo
from oddspot.modelfile import ModelFile
from oddspot_export.dataset import MIN_IMAGES, Images, good_images, some_of
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.baseline import baseline
from oddspot_export.detector.calibration import FALSE_REJECT_RATE, images_needed
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.challenge import challenge, set_aside
from oddspot_export.detector.containers import save, seal
from oddspot_export.detector.outliers import WARY, Outliers
from oddspot_export.errors import TrainingError
from oddspot_export.preprocess.cutter import workers_for
from oddspot_export.progress import Progress, silent, track
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.interface import Job
from oddspot_zoo.training.copies import disturbed
from oddspot_zoo.training.holdout import one_for_each_part
from oddspot_zoo.training.learner import Learner
from oddspot_zoo.training.lessons import NAMED, at_most, one_blas_thread, screener_for
from oddspot_zoo.training.reading import read_to_score
from oddspot_zoo.training.screening.likeness import look_alikes

MAX_FRAMES = 20_000  # enough to promise one reject in as many
COMPARED_PIXELS = 400 * 176**2  # in the views of a run of frames among which repeats are sought
BASELINE_FRAMES = 2000
# In spreads, for the median frame: over this they are hardly the same product, and under that they were learnt.
UNLIKE, BY_HEART = 4.0, -2.0


@dataclass(frozen=True)
class Recalibrated:
    """What `recalibrate` wrote, and what the operator should know about it."""

    info: ModelInfo
    images: int
    """How many different parts the threshold rests on."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Seen:
    shot: Shot
    distances: Array
    """Of the frame, and of a disturbed copy."""
    tripped: bool
    glance: Glance | None


def recalibrate(
    model: StrPath,
    images: Images,
    *,
    false_reject_rate: float | None = None,
    backbones: StrPath | None = None,
    progress: Progress = silent,
) -> Recalibrated:
    """Store the threshold that these good images give, and challenge the model again. Its scores stay as they are.

    By default the rate is the one that the model aimed at.
    """
    file = ModelFile.read(model)
    if file.is_ir:
        raise TrainingError(
            f"{model} is OpenVINO IR: calibrate the .onnx file that it came from, and export that again"
        )
    candidate, detector = Candidate.of(file), Detector(file)
    blueprint, old = candidate.blueprint, candidate.blueprint.calibration
    rate = (old.false_reject_rate or FALSE_REJECT_RATE) if false_reject_rate is None else false_reject_rate
    images_needed(rate)
    good = good_images(images)
    notes = list(good.notes)
    shots = at_most(good.shots, MAX_FRAMES, "images", notes)
    screener = screener_for(blueprint.plan, Job(backbones=backbones))
    with one_blas_thread():
        seen = _measured(detector, blueprint, _new_parts(shots, screener, blueprint.learnt, progress, notes), progress)
    _check_same_product(seen, blueprint)

    distances = np.array([each.distances[0] for each in seen])
    outliers = Outliers.among(distances, WARY).defective
    odd = sorted({*outliers, *(index for index, each in enumerate(seen) if each.tripped)})
    if odd:
        notes.append(f"Looks defective, so it was left out: {some_of((seen[index].shot for index in odd), NAMED)}")
    sound = np.delete(np.arange(len(seen)), odd)
    _check_enough(len(sound), "that look good")
    aside = set_aside(distances[sound])
    kept = [seen[index] for index in np.delete(sound, aside)]

    ranks = one_for_each_part(np.array([each.distances for each in kept])[..., None])[:, 0]
    calibration = old.with_evidence(ranks, int(WARY.defective * len(outliers))).at_rate(rate)
    glances = [each.glance for each in kept if each.glance]
    blueprint = replace(
        blueprint, calibration=calibration, baseline=baseline(glances, calibration) if glances else None
    )
    unseen = [seen[index].shot for index in sound[aside]]
    info = challenge(replace(candidate, blueprint=blueprint, unseen=unseen), progress).blueprint.to_info()
    info = replace(info, self_test=detector.info.self_test)
    save(seal(file, info))
    return Recalibrated(info, len(kept), (*notes, *calibration.caveats(), f"The threshold was {old.threshold}."))


def _new_parts(
    shots: Sequence[Shot], screener: Learner, learnt: Sequence[int], progress: Progress, notes: list[str]
) -> list[Shot]:
    """One shot of each part, and none that the model learnt from: it scores those too low."""
    fitted, taken, new, known = set(learnt), set(), [], 0
    runs = list(batched(shots, max(MIN_IMAGES, COMPARED_PIXELS // screener.plan.view_pixels), strict=False))
    for run in track(runs, "Comparing the images", len(runs), progress):
        examples = read_to_score(screener, run, "")
        parts = look_alikes(examples)[0] if len(run) >= MIN_IMAGES else np.arange(len(run))
        old = {part for part, example in zip(parts, examples, strict=True) if example.readings.mark in fitted}
        known += int(np.isin(parts, list(old)).sum())
        for first in np.unique(parts, return_index=True)[1]:
            if parts[first] not in old and (mark := examples[first].readings.mark) not in taken:
                taken.add(mark)
                new.append(run[first])
    if known:
        notes.append(f"Images left out because the model was trained on them: {known}.")
    if repeats := len(shots) - known - len(new):
        notes.append(f"Images left out because they repeat another shot of the same part: {repeats}.")
    # Those that training set aside would be left, and pass for the whole folder.
    if known > max(len(new), MIN_IMAGES) and len(new) < images_needed(FALSE_REJECT_RATE):
        raise TrainingError(f"the model was trained on {known} of these {len(shots)} images: name new ones")
    _check_enough(len(new), "that are new to the model")
    return new


def _measured(detector: Detector, blueprint: Blueprint, shots: Sequence[Shot], progress: Progress) -> list[_Seen]:
    plan, watched = blueprint.plan, detector.info.baseline is not None

    def measure(number: int) -> _Seen:
        pixels = shots[number].pixels(plan.frame)
        result = detector.score(pixels)
        copy = detector.score(disturbed(pixels, plan, np.random.default_rng(number)))
        # No threshold lets a guard's reject through, so a copy that trips one says nothing.
        scores = result.score, copy.score if copy.reason in (None, "defect") else result.score
        glance = result.glance if watched and number >= len(shots) - BASELINE_FRAMES else None
        tripped = result.reason not in (None, "defect")
        return _Seen(shots[number], blueprint.calibration.score.invert(scores), tripped, glance)

    results = parallel_map(measure, range(len(shots)), workers_for(plan.frame, plan.view_pixels))
    return list(track(results, "Scoring good images", len(shots), progress))


def _check_same_product(seen: Sequence[_Seen], blueprint: Blueprint) -> None:
    calibration = blueprint.calibration
    median = np.median([each.distances[0] for each in seen])
    spreads = calibration.score.spreads(median)
    if spreads > UNLIKE:
        raise TrainingError(
            "most of these images are far from what the model learnt, and a threshold that passed them would pass "
            "defects too: check that they are of this product, and train again on them"
        )
    if spreads < BY_HEART and not blueprint.learnt:
        raise TrainingError(
            "the model seems to have been trained on these images: it scores them far lower than new ones, so a "
            "threshold set on them would reject many good parts. Name good images that it has not seen"
        )


def _check_enough(parts: int, which: str) -> None:
    if parts < MIN_IMAGES:
        raise TrainingError(f"the images show {parts} different parts {which}: at least {MIN_IMAGES} are needed")
