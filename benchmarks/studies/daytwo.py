"""Verdicts on the suite after each small change to the line, with no retraining."""

from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

import oddspot
from oddspot.archive import parallel_map
from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot_export.shots import evenly
from studies.bench import Bench, Run
from studies.changes import CHANGES
from studies.tables import Table

RECIPES = ("fast", "fine", "mobilenet-ae", "efficientad")
MOST_DEFECTS = 40  # of a product


def run(bench: Bench) -> list[Table]:
    models = {recipe: bench.models(Run(each / "train", recipe) for each in bench.products) for recipe in RECIPES}
    changes: dict[str, Callable[[Array], Array]] = {"none": np.asarray, **CHANGES}
    counts = np.array(
        [
            _counts(product, [own[number] for own in models.values()], list(changes.values()))
            for number, product in enumerate(bench.products)
        ]
    ).mean(0)
    named = {**dict(zip(changes, counts, strict=True)), "**all changes**": counts[1:].mean(0)}
    rows = [
        [name, *(f"{rejected / good:.1%} / {caught:.1%}" for rejected, good, caught in own)]
        for name, own in named.items()
    ]
    return [Table("day-two", ["Change", *RECIPES], rows)]


def _counts(product: Path, models: Sequence[Path], changes: Sequence[Callable[[Array], Array]]) -> Array:
    """[changes, models, 3]: good parts rejected, good parts, and the share of defects caught. All 0 if refused."""
    written = np.array([model.exists() for model in models])
    paths, detectors = find_images(product / "test"), [oddspot.load(model) for model in compress(models, written)]
    good = [path for path in paths if path.parent.name == "good"]
    defective = evenly([path for path in paths if path not in good], MOST_DEFECTS)

    def verdicts(path: Path) -> list[list[bool]]:
        frame = decode(path).squeeze()
        return [[each.score(changed).is_anomalous for each in detectors] for changed in (c(frame) for c in changes)]

    rejected, caught = (np.array(list(parallel_map(verdicts, group))) for group in (good, defective))
    counts = np.zeros((len(changes), len(models), 3))
    counts[:, written] = np.stack(np.broadcast_arrays(rejected.sum(0), len(good), caught.mean(0)), -1)
    return counts
