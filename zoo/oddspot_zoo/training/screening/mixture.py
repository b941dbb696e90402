"""Notice two products, or a product and an empty belt, in one folder. One model of both sees less of each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddspot_export.dataset import some_of
from oddspot_export.errors import TrainingError
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.features import SMOOTH
from oddspot_zoo.training.learner import Example

MIN_SHARE, MIN_FRAMES = 1 / 8, 3  # fewer frames than this are named as odd instead
# Between the groups' mean features. Most unlike products lie 40 to 110 apart; one product placed anew, up to 37.
APART = 39.0
EMPTY = 0.5  # the share of the way from one group to the other on which no frame lies


def check_one_product(examples: Sequence[Example]) -> None:
    pooled = np.stack([example.original[SMOOTH].mean((0, 2, 3)) for example in examples])
    pooled -= pooled.mean(0)
    count, least = len(pooled), max(MIN_FRAMES, int(MIN_SHARE * len(pooled)) + 1)
    if count < 2 * least:
        return
    along = pooled @ np.linalg.eigh(pooled.T @ pooled)[1][:, -1]
    order = np.argsort(along)
    gaps = np.diff(along[order])[least - 1 : count - least]
    groups = [np.sort(group) for group in np.split(order, [least + int(gaps.argmax())])]
    apart = np.linalg.norm(pooled[groups[0]].mean(0) - pooled[groups[1]].mean(0))
    if apart > APART and gaps.max() > EMPTY * apart:
        first, second = (_describe([examples[index].shot for index in group]) for group in groups)
        raise TrainingError(
            f"the images fall into two groups that look nothing alike: {first} and {second}. A model knows one "
            "product: name only the folder with its good images, or move the others out"
        )


def _describe(shots: Sequence[Shot]) -> str:
    files = [shot.label for shot in shots if isinstance(shot.label, Path)]
    if not files:
        return f"{len(shots)} ({some_of(shots, 3)})"
    folders = dict.fromkeys(path.parent for path in files)
    return f"{len(shots)} in {some_of(folders, 3)} ({some_of((path.name for path in files), 3)})"
