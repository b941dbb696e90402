"""Tell subfolders by date or lot from subfolders of scrap, by what is in them. No list of names could be complete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from oddspot.frames import Array
from oddspot_export.dataset import MIN_IMAGES, some_of
from oddspot_export.detector.calibration import Scale
from oddspot_export.errors import TrainingError
from oddspot_export.shots import Shot, evenly
from oddspot_zoo.backbones.features import Features
from oddspot_zoo.recipes.features import BLOCKS
from oddspot_zoo.training.holdout import cross_validate, in_runs
from oddspot_zoo.training.learner import Example, Learner, count_parts, measure, parts_of
from oddspot_zoo.training.reading import read_to_fit, read_to_score
from oddspot_zoo.training.screening.likeness import MAX_SHARE

MIN_PARTS = 3  # a folder with fewer counts as part of the one above it
REFERENCES = 2  # the most orderly folder may itself be one of a single kind of defect
MIN_REFERENCE = 1 / 4  # of the largest folder's parts
REFERENCE_FRAMES, JUDGED_FRAMES, FOLDS = 48, 16, 3  # enough for a median, and quick for many folders
MAX_RELIGHTING = 1.35  # a gain beyond this is another product or a defect, and no other lamp
# A folder is unlike the reference if it passes both bars of any pair. The first is how many spreads out a model of the
# reference puts its median frame; the second, how often its frames are the odder ones when both folders are learnt.
BARS = ((0.6, 0.78), (1.5, 0.7), (6.0, 0.0))
HARMLESS = 0.05  # but not if it is nearer than all but this share of flawed views: a reference can be very uniform
STAGE = "Comparing subfolders"


def lots_of(examples: Sequence[Example]) -> dict[Path, list[int]]:
    """The indices of the frames in each folder."""
    lots, tops = defaultdict(list), {example.shot.root for example in examples}
    for index, example in enumerate(examples):
        lots[example.shot.folder].append(index)
    for depth in range(max(len(folder.parts) for folder in lots), 0, -1):
        for folder in [folder for folder in lots if len(folder.parts) == depth and folder not in tops]:
            if not _holds(MIN_PARTS, [examples[index] for index in lots[folder]], len(examples)):
                lots[folder.parent] += lots.pop(folder)
    return dict(lots)


def check_lots(
    learner: Learner,
    examples: Sequence[Example],
    lots: Mapping[Path, list[int]],
    pooled: Array,
    rng: np.random.Generator,
) -> None:
    """Refuse the folders that are unlike the most orderly ones. `pooled` are held-out distances from fits on all.

    A model of one lot may well reject another, for its light or its poses; but learn both and they score alike. Defects
    stay odd even then, since they differ from each other too.
    """
    frames = {folder: [examples[index] for index in lot] for folder, lot in lots.items()}
    judged = [folder for folder in lots if _holds(MIN_PARTS, frames[folder], len(examples))]
    least = max(MIN_IMAGES, int(MIN_REFERENCE * max(map(count_parts, frames.values()))))
    large = [folder for folder in judged if _holds(least, frames[folder], len(examples))]
    if len(judged) < 2:
        return
    for reference in sorted(large, key=lambda folder: np.median(pooled[lots[folder]]))[:REFERENCES]:
        others = {folder: frames[folder] for folder in judged if folder != reference}
        unlike = []
        for folder, far in zip(others, _how_far(learner, frames[reference], others.values(), rng), strict=True):
            odder = np.greater.outer(pooled[lots[folder]], pooled[lots[reference]]).mean()
            if any(far > spreads and odder >= share for spreads, share in BARS):
                unlike.append(folder)
        if unlike:
            _refuse(unlike, f"those in {reference}")


def check_left_out(left_out: Collection[Shot], shots: Sequence[Shot]) -> None:
    """Refuse a subfolder whose images mostly look defective."""
    totals = Counter(shot.folder for shot in shots if shot.folder != shot.root)
    odd = Counter(shot.folder for shot in left_out)
    if unlike := [folder for folder, total in totals.items() if total >= MIN_PARTS and odd[folder] > total / 2]:
        _refuse(unlike, "the others")


def _refuse(folders: Sequence[Path], rest: str) -> NoReturn:
    raise TrainingError(
        f"the images in {some_of(folders, 8)} look unlike {rest}, and learning defects as good would let them pass. "
        "Say which are good by naming each good folder (oddspot train GOOD1 GOOD2 -o MODEL), or move the others out"
    )


def _holds(parts: int, frames: Sequence[Example], total: int) -> bool:
    """Beside a folder of defects, very uniform good parts all pass for shots of one, so a large folder counts too."""
    return count_parts(frames) >= parts or len(frames) >= max(MIN_IMAGES, MAX_SHARE * total)


def _how_far(
    learner: Learner, reference: Sequence[Example], others: Iterable[Sequence[Example]], rng: np.random.Generator
) -> Iterator[float]:
    """In spreads, where a model of `reference` puts the median frame of each other folder, once lit like its own."""
    some = evenly(reference, REFERENCE_FRAMES)
    parts = parts_of(some) if count_parts(some) >= MIN_IMAGES else None
    known = read_to_fit(learner, [example.shot for example in some], STAGE, parts)
    fit = learner.fitter()
    scale = Scale.fit(cross_validate(fit, known, in_runs(known, FOLDS, rng), rng))
    model, harmless = fit(known, rng), -np.inf
    if known[0].windows == 1:
        flawed = Features.join([example.flawed.features for example in known])
        harmless = np.quantile(model.measure(flawed)[0], HARMLESS)
    for frames in others:
        judged = evenly(frames, JUDGED_FRAMES)
        gain = np.clip(_colour(known) / _colour(judged), 1 / MAX_RELIGHTING, MAX_RELIGHTING)
        relit = read_to_score(learner, [example.shot for example in judged], STAGE, gain)
        distance = np.median(measure(model, relit)[:, 0])
        yield float(distance - scale.centre) / scale.spread if distance > harmless else 0.0


def _colour(examples: Sequence[Example]) -> Array:
    means = [example.original[BLOCKS].mean((0, 2, 3)) for example in examples]
    return np.asarray(np.maximum(np.median(means, 0), 1e-3))
