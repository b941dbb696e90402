"""Good images in, one checked model file out: the path that every recipe takes."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import oddspot
from oddspot.folders import StrPath, find_images
from oddspot_export.assemble import Blueprint
from oddspot_export.calibration import FALSE_REJECT_RATE, Calibration, images_needed
from oddspot_export.checkpoint import save_checkpoint
from oddspot_export.containers import SUFFIXES
from oddspot_export.dataset import MIN_IMAGES, good_images
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_output
from oddspot_export.guards import Guards
from oddspot_export.parity import Difference
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import spread_over, survey
from oddspot_export.progress import Progress, silent
from oddspot_export.writer import write_detector
from oddspot_zoo.holdout import fit_blind, measure
from oddspot_zoo.recipe_table import RECIPES, find
from oddspot_zoo.recipes import Job, Recipe
from oddspot_zoo.samples import Example, copies_for, read_examples

MAX_PIXELS_HELD = 4000 * 160**2  # in views: keeps training under 2 GB however many images there are


@dataclass(frozen=True)
class Trained:
    """What `train` wrote, and what the operator should know about it."""

    path: Path
    info: oddspot.ModelInfo
    images: int
    odd_images: tuple[tuple[Path, float], ...]
    """The "good" images that look defective, with their scores."""
    notes: tuple[str, ...]
    parity: tuple[Difference, ...]


def train(
    good: StrPath,
    output: StrPath,
    recipe: str = "fast",
    *,
    defective: StrPath | None = None,
    false_reject_rate: float = FALSE_REJECT_RATE,
    layout: Layout | None = None,
    seed: int = 0,
    backbones: StrPath | None = None,
    checkpoint: StrPath | None = None,
    licence: str = "not stated",
    progress: Progress = silent,
    **options: Any,
) -> Trained:
    """Learn from the images in the folder `good` and write a detector to `output` (`.onnx` or `.xml`).

    `defective` images only place the threshold. `backbones` is a folder with pretrained weights, for machines with
    no internet. `checkpoint` is a folder to keep the framework's own model in. `options` go to the recipe.
    """
    output = check_output(output, *SUFFIXES)
    images_needed(false_reject_rate)
    paths, notes = good_images(good, defective)
    job = Job(seed, backbones, progress, output)
    learner = start_recipe(recipe, job, options)
    plan = survey(paths, layout or Layout(), learner.view_size)
    kept = spread_over(len(paths), max(MIN_IMAGES, MAX_PIXELS_HELD // (len(plan.windows) * math.prod(plan.view))))
    if len(kept) < len(paths):
        notes.append(f"Used {len(kept)} of the {len(paths)} images, evenly spaced: more would add little.")
        paths = [paths[index] for index in kept]

    cutter, embed = Cutter(plan), learner.embedder(plan)
    copies = copies_for(len(paths) * len(plan.windows), learner.augment_to)
    examples = read_examples(paths, cutter, embed, progress, "Reading good images", copies, learner.blemishes, seed)
    bad = read_examples(find_images(defective), cutter, embed, progress, "Reading defects") if defective else []
    outcome = fit_blind(learner, examples, seed, progress)

    calibration = Calibration.fit(outcome.held_out[:, 0], outcome.held_out[:, 1], false_reject_rate)
    if bad:
        distances = measure(outcome.fitted, bad)[:, 0]
        calibration = calibration.between(distances)
        notes.append(_placement(calibration, bad, calibration.score(distances).tolist()))
    notes += calibration.caveats() + _caveats(plan, examples)
    blueprint = Blueprint(
        recipe,
        plan,
        calibration,
        Guards.fit([example.readings for example in outcome.good]),
        licence=f"{licence} ({learner.licence})",
        origin=f"oddspot {oddspot.__version__}, {len(outcome.good)} good images, {learner.origin}",
        settings=learner.settings | {"seed": seed},
    )
    if checkpoint is not None:
        save_checkpoint(checkpoint, blueprint, *outcome.fitted.checkpoint())
    progress("Checking on each engine", 0, 1)
    written = write_detector(blueprint, outcome.fitted.network(), output, [example.path for example in outcome.good])
    progress("Checking on each engine", 1, 1)
    job.scratch.unlink(missing_ok=True)
    odd = tuple((example.path, float(calibration.score(distance))) for example, distance in outcome.odd)
    return Trained(output, blueprint.to_info(), len(outcome.good), odd, tuple(notes), written.parity)


def start_recipe(name: str, job: Job, options: dict[str, Any]) -> Recipe:
    if not 0 <= job.seed < 2**32:
        raise TrainingError(f"a seed runs from 0 to {2**32 - 1}, not {job.seed}")
    if name not in RECIPES:
        raise TrainingError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    create: Callable[..., Recipe] = find(*RECIPES[name])
    known = list(inspect.signature(create).parameters)[1:]
    if unknown := sorted(set(options) - set(known)):
        raise TrainingError(f"the {name} recipe has no option {unknown[0]!r}; it has: {', '.join(known) or 'none'}")
    return create(job, **options)


def _placement(calibration: Calibration, bad: Sequence[Example], scores: Sequence[float]) -> str:
    missed = [str(example.path) for example, score in zip(bad, scores, strict=True) if score <= calibration.threshold]
    rejected = int((calibration.score(calibration.held_out) > calibration.threshold).sum())
    return (
        f"The threshold catches {len(bad) - len(missed)} of {len(bad)} defective images and rejects {rejected} of "
        f"{len(calibration.held_out)} held-out good ones." + (f" Missed: {', '.join(missed[:10])}" if missed else "")
    )


def _caveats(plan: Plan, examples: Sequence[Example]) -> list[str]:
    notes = []
    distinct = len({example.digest for example in examples})
    if distinct < MIN_IMAGES:
        notes.append(f"Only {distinct} of the images differ, so the model knows nothing of how good parts vary.")
    if plan.pose and plan.pose.turn:
        notes.append("The part turns from frame to frame, so the model finds it and turns it back.")
    shrink = plan.windows[0].width / plan.view[1]
    if shrink > 8:
        notes.append(f"Frames are shrunk {shrink:.0f} times. For defects under {2 * shrink:.0f} pixels, use tiles.")
    return notes
