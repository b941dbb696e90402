"""`train`: all the steps in one call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import oddspot
from oddspot.folders import StrPath
from oddspot_export.dataset import Images, all_images, good_images, some_of
from oddspot_export.detector.calibration import FALSE_REJECT_RATE, images_needed
from oddspot_export.detector.challenge import challenge
from oddspot_export.detector.checkpoint import check_beside, save_checkpoint
from oddspot_export.detector.containers import SUFFIXES
from oddspot_export.detector.parity import Difference
from oddspot_export.detector.writer import write_detector
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_not_input, check_output
from oddspot_export.preprocess.layout import Layout
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.interface import Job, Recipe
from oddspot_zoo.recipes.table import recipe_named
from oddspot_zoo.training.lessons import NAMED, one_blas_thread, read
from oddspot_zoo.training.sizing import Attempt, check_request, sized_for
from oddspot_zoo.training.steps import calibrate, fit


@dataclass(frozen=True)
class Trained:
    """What `train` wrote, and what the operator should know about it."""

    path: Path
    info: oddspot.ModelInfo
    images: int
    odd_images: tuple[tuple[Path | int, float], ...]
    """The "good" images that were left out, and that the model rejects: each one's file or index, and its score."""
    notes: tuple[str, ...]
    parity: tuple[Difference, ...]


def train(
    good: Images,
    output: StrPath,
    recipe: str = "fast",
    *,
    defective: Images | None = None,
    accepted: Images | None = None,
    false_reject_rate: float = FALSE_REJECT_RATE,
    layout: Layout | None = None,
    smallest_defect: int | None = None,
    mm_per_pixel: float | None = None,
    seed: int = 0,
    backbones: StrPath | None = None,
    checkpoint: StrPath | None = None,
    licence: str = "not stated",
    progress: Progress = silent,
    **options: Any,
) -> Trained:
    """Learn from `good`, one or more folders or a list of frames, and write a detector: `.onnx` or `.xml`.

    `defective` images teach `fast` and `fine`, and place the other recipes' threshold. `accepted` ones are false
    rejects that a person has passed. `smallest_defect`, in the frame's pixels, chooses the network's input size and
    tiles. `mm_per_pixel` gives defects an area in square millimetres. `backbones` is a folder with pretrained weights,
    for machines with no internet. `checkpoint` is a folder to keep the framework's own model in. `options` go to the
    recipe.
    """
    output, layout = check_output(output, *SUFFIXES), layout or Layout()
    images_needed(false_reject_rate)
    if smallest_defect is not None:
        check_request(smallest_defect, layout, options)
    if mm_per_pixel is not None and not 0 < mm_per_pixel < math.inf:
        raise TrainingError(f"mm per pixel is a length above 0, not {mm_per_pixel}")
    bad, passed = ([] if each is None else all_images(each) for each in (defective, accepted))
    images = good_images(good, bad, passed)
    if options.get("maps"):
        files = [shot.label for shot in (*bad, *passed) if isinstance(shot.label, Path)]
        check_not_input(Path(options["maps"]), [*images.folders, *files, options.get("photos"), layout.mask])
    if checkpoint is not None:
        check_beside(checkpoint, output)
    scratch = output.with_name(f".{output.name}.resume")
    job = Job(seed, backbones, progress, scratch)

    def attempt(chosen: Recipe, layout: Layout) -> Attempt:
        lessons = read(images.shots, chosen, layout, job, accepted=passed, defective=bad)
        if checkpoint is not None and lessons.plan.groups:
            raise TrainingError("a checkpoint holds one network, and these regions take several: leave it out")
        learnt = fit(lessons)
        with one_blas_thread():
            candidate = calibrate(learnt, false_reject_rate, licence, mm_per_pixel)
        made = Attempt(candidate, learnt.judges[0].fitted, lessons.selection)
        del lessons, learnt  # the frames' features, whose memory the challenge needs
        with one_blas_thread():
            return made._replace(candidate=challenge(candidate, progress, smallest_defect))

    if smallest_defect is None:
        made = attempt(recipe_named(recipe, options), layout)
    else:
        made = sized_for(smallest_defect, images.shots, recipe_named(recipe, options), layout, attempt)
    candidate, fitted, selection = made
    with one_blas_thread():
        written = write_detector(candidate, output, progress)

    if checkpoint is not None:
        save_checkpoint(checkpoint, candidate.blueprint, *fitted.checkpoint())
    scratch.unlink(missing_ok=True)
    odd, notes = _second_look(output, selection.defective, passed)
    info = cast(oddspot.ModelInfo, written.info)
    return Trained(output, info, selection.sound, odd, (*images.notes, *written.notes, *notes), written.parity)


def _second_look(
    model: Path, suspects: Sequence[Shot], accepted: Sequence[Shot]
) -> tuple[tuple[tuple[Path | int, float], ...], list[str]]:
    """Screening goes by rough fits, so a frame is called defective only if the finished model agrees."""
    if not suspects and not accepted:
        return (), []
    detector = oddspot.load(model)
    scores = {shot: detector.score(shot.frame).score for shot in (*suspects, *accepted)}
    rejected = {shot for shot, score in scores.items() if score > detector.threshold}
    notes = []
    if passed := [shot for shot in suspects if shot not in rejected]:
        notes.append(f"Left out as unusual, although the model passes them: {some_of(passed, NAMED)}")
    if still := [shot for shot in accepted if shot in rejected]:
        notes.append(f"Accepted and learnt, but still rejected, so add more of their kind: {some_of(still, NAMED)}")
    return tuple((shot.label, scores[shot]) for shot in suspects if shot in rejected), notes
