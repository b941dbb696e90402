"""`train`: all the steps in one call."""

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
from oddspot_export.files import check_not_input, check_output
from oddspot_export.preprocess.layout import Layout
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.interface import Job, Recipe
from oddspot_zoo.recipes.table import recipe_named
from oddspot_zoo.training.sizing import Attempt, check_request, sized_for
from oddspot_zoo.training.steps import NAMED, calibrate, fit, one_blas_thread, read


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
    false_reject_rate: float = FALSE_REJECT_RATE,
    layout: Layout | None = None,
    smallest_defect: int | None = None,
    seed: int = 0,
    backbones: StrPath | None = None,
    checkpoint: StrPath | None = None,
    licence: str = "not stated",
    progress: Progress = silent,
    **options: Any,
) -> Trained:
    """Learn from `good`, one or more folders or a list of frames, and write a detector: `.onnx` or `.xml`.

    `defective` images only place the threshold. `smallest_defect`, in the frame's pixels, chooses the network's input
    size and tiles. `backbones` is a folder with pretrained weights, for machines with no internet. `checkpoint` is a
    folder to keep the framework's own model in. `options` go to the recipe.
    """
    output, layout = check_output(output, *SUFFIXES), layout or Layout()
    images_needed(false_reject_rate)
    if smallest_defect is not None:
        check_request(smallest_defect, layout, options)
    bad = [] if defective is None else all_images(defective)
    images = good_images(good, bad)
    if options.get("maps"):
        files = [shot.label for shot in bad if isinstance(shot.label, Path)]
        check_not_input(Path(options["maps"]), [*images.folders, *files, options.get("photos"), layout.mask])
    if checkpoint is not None:
        check_beside(checkpoint, output)
    scratch = output.with_name(f".{output.name}.resume")
    job = Job(seed, backbones, progress, scratch)

    def attempt(chosen: Recipe, layout: Layout) -> Attempt:
        learnt = fit(read(images.shots, chosen, layout, job))
        with one_blas_thread():
            candidate = calibrate(learnt, false_reject_rate, bad, licence)
            return Attempt(learnt, challenge(candidate, progress, smallest_defect))

    if smallest_defect is None:
        learnt, candidate = attempt(recipe_named(recipe, options), layout)
    else:
        learnt, candidate = sized_for(smallest_defect, images.shots, recipe_named(recipe, options), layout, attempt)
    with one_blas_thread():
        written = write_detector(candidate, output, progress)

    if checkpoint is not None:
        save_checkpoint(checkpoint, candidate.blueprint, *learnt.fitted.checkpoint())
    scratch.unlink(missing_ok=True)
    odd, passed = _rejected_and_passed(output, learnt.selection.defective)
    notes = images.notes + written.notes
    if passed:
        notes += (f"Left out as unusual, although the model passes them: {some_of(passed, NAMED)}",)
    return Trained(output, cast(oddspot.ModelInfo, written.info), learnt.selection.sound, odd, notes, written.parity)


def _rejected_and_passed(model: Path, shots: Sequence[Shot]) -> tuple[tuple[tuple[Path | int, float], ...], list[Shot]]:
    """Screening goes by rough fits, so a frame is called defective only if the finished model agrees."""
    if not shots:
        return (), []
    detector = oddspot.load(model)
    results = [(shot, detector.score(shot.frame)) for shot in shots]
    rejected = tuple((shot.label, result.score) for shot, result in results if result.is_anomalous)
    return rejected, [shot for shot, result in results if not result.is_anomalous]
