"""Good images in, one checked model file out: the path that every recipe takes."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

import oddspot
from oddspot.folders import StrPath, as_paths, find_images
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE
from oddspot_export.assemble import Blueprint
from oddspot_export.calibration import FALSE_REJECT_RATE, Calibration, images_needed
from oddspot_export.challenge import set_aside
from oddspot_export.checkpoint import check_beside, save_checkpoint
from oddspot_export.containers import SUFFIXES
from oddspot_export.dataset import MIN_IMAGES, good_images, some_of
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_not_input, check_output
from oddspot_export.guards import Guards
from oddspot_export.parity import Difference
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.survey import spread_over, survey
from oddspot_export.progress import Progress, silent
from oddspot_export.writer import write_detector
from oddspot_zoo.holdout import fit_blind, measure, pick
from oddspot_zoo.recipe_table import RECIPES, find
from oddspot_zoo.recipes import Job, Recipe
from oddspot_zoo.recipes.fast.recipe import Fast
from oddspot_zoo.samples import Example, Reader
from oddspot_zoo.screening.screen import Screened, screen

MAX_PIXELS_HELD = 4000 * 160**2  # in views: keeps training under 2 GB however many images there are


@dataclass(frozen=True)
class Trained:
    """What `train` wrote, and what the operator should know about it."""

    path: Path
    info: oddspot.ModelInfo
    images: int
    odd_images: tuple[tuple[Path, float], ...]
    """The "good" images that were left out because they look defective, with their scores."""
    notes: tuple[str, ...]
    parity: tuple[Difference, ...]


# BLAS threads wait for each other by spinning, which makes a fit ten times slower on a machine with other work.
@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def train(
    good: StrPath | Iterable[StrPath],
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
    """Learn from the images in the folder or folders `good` and write a detector to `output` (`.onnx` or `.xml`).

    `defective` images only place the threshold. `backbones` is a folder with pretrained weights, for machines with
    no internet. `checkpoint` is a folder to keep the framework's own model in. `options` go to the recipe.
    """
    output, layout, folders = check_output(output, *SUFFIXES), layout or Layout(), as_paths(good)
    images_needed(false_reject_rate)
    if options.get("maps"):
        check_not_input(Path(options["maps"]), [*folders, defective, options.get("photos"), layout.mask])
    if checkpoint is not None:
        check_beside(checkpoint, output)
    images = good_images(folders, defective)
    paths, notes = images.paths, images.notes
    job = Job(seed, backbones, progress, output)
    learner = start_recipe(recipe, job, options)
    plan = survey(paths, layout, learner.view_size)
    screener = learner if isinstance(learner, Fast) else Fast(job)
    screened_plan = replace(plan, view=screener.view_size(plan.windows[0].height, plan.windows[0].width))
    pixels = len(plan.windows) * max(math.prod(plan.view), math.prod(screened_plan.view))
    kept = spread_over(len(paths), max(MIN_IMAGES, MAX_PIXELS_HELD // pixels))
    if len(kept) < len(paths):
        notes.append(f"Used {len(kept)} of the {len(paths)} images, evenly spaced: more would add little.")
        paths = [paths[index] for index in kept]

    rng, reader = np.random.default_rng(seed), Reader(screener, screened_plan, job)
    screened = screen(reader, paths, images.roots, rng)
    notes += _screening_notes(screened)
    examples, unseen = _without_challenge_frames(screened)
    odd, used, beyond = screened.defective, len(screened.good), screened.probably_good
    del screened  # or its samples would be held beside the recipe's own
    if learner is not screener:
        reader = Reader(learner, plan, job)
        examples = reader.again([replace(each, samples=each.samples[:0].copy()) for each in examples], "Preparing")

    fitted, held_out = fit_blind(learner, examples, rng, progress)
    calibration = Calibration.fit(held_out[:, 0], held_out[:, 1], false_reject_rate, beyond)
    guards = Guards.fit([example.readings for example in examples])
    if defective is not None:
        bad = reader.to_score(find_images(defective), "Reading defects")
        tripped = [guards.tripped(example.readings) for example in bad]
        distances = np.where(tripped, calibration.score.invert(MAX_SCORE), measure(fitted, bad)[:, 0])
        calibration = calibration.below(distances)
        notes += _placement(calibration, [example.path for example in bad], distances)
    notes += calibration.caveats()
    if plan.pose and plan.pose.turn:
        notes.append("The part turns from frame to frame, so the model finds it and turns it back.")
    blueprint = Blueprint(
        recipe,
        plan,
        calibration,
        guards,
        licence=f"{licence} ({learner.licence})",
        origin=f"oddspot {oddspot.__version__}, {used} good images, {learner.origin}",
        settings=learner.settings | {"seed": seed},
    )
    sound = [example.path for example in examples]
    del examples

    written = write_detector(blueprint, fitted.network(), output, sound, unseen, progress)
    info = cast(oddspot.ModelInfo, written.info)
    if checkpoint is not None:
        save_checkpoint(checkpoint, replace(blueprint, challenge=info.challenge), *fitted.checkpoint())
    job.scratch.unlink(missing_ok=True)
    return Trained(output, info, used, _scored(output, odd), (*notes, *written.notes), written.parity)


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


def _screening_notes(screened: Screened) -> list[str]:
    notes = []
    if screened.repeats:
        notes.append(f"Images left out because they repeat another shot of the same part: {screened.repeats}.")
    if screened.doubtful:
        notes.append(f"Left out as unusual, in case they are defective: {some_of(screened.doubtful, 10)}")
    return notes


def _without_challenge_frames(screened: Screened) -> tuple[list[Example], list[Path]]:
    """The frames to learn from, and some whose parts are in neither the fit nor the calibration."""
    parts = np.array([example.part for example in screened.good])
    first = np.unique(parts, return_index=True)[1]
    aside = first[set_aside(screened.distances[first])]
    return pick(screened.good, ~np.isin(parts, parts[aside])), [screened.good[index].path for index in aside]


def _placement(calibration: Calibration, bad: Sequence[Path], distances: Array) -> list[str]:
    looks_good, caught = calibration.looks_good(distances), calibration.score(distances) > calibration.threshold
    rejected = int((calibration.score(calibration.held_out) > calibration.threshold).sum())
    notes = [
        f"The threshold catches {caught.sum()} of {len(bad)} defective images and rejects {rejected} of "
        f"{len(calibration.held_out)} held-out good ones."
    ]
    if (missed := ~caught & ~looks_good).any():
        notes.append(f"Missed at this false-reject rate: {some_of(compress(bad, missed), 10)}")
    if looks_good.any():
        notes.append(f"Looks like a good part, so it moved nothing: {some_of(compress(bad, looks_good), 10)}")
    return notes


def _scored(model: Path, paths: Sequence[Path]) -> tuple[tuple[Path, float], ...]:
    if not paths:
        return ()
    detector = oddspot.load(model)
    return tuple((path, detector.score(path).score) for path in paths)
