"""What `fast` gains from ten real defects, and from ten accepted frames of a changed lot."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import oddspot
from oddspot.archive import parallel_map
from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot_bench.metrics import auroc
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.shots import evenly
from studies import fingerprint
from studies.bench import Bench, Run
from studies.changes import other_lot
from studies.tables import Table

SHOWN, DRAWS = 10, 3
LAXER = 0.04  # a rate that spends more of an allowance of 3%


def run(bench: Bench) -> list[Table]:
    return [_taught(bench), _unshown(bench), _accepted(bench)]


def _taught(bench: Bench) -> Table:
    rows = []
    for name, products in (("the suite", bench.products), ("the wild set", bench.wild)):
        cases = [
            (product, [_defects(product)[index] for index in np.sort(order[:SHOWN])])
            for product in products
            for order in (np.random.default_rng(draw).permutation(len(_defects(product))) for draw in range(DRAWS))
        ]
        plain, taught = _with_and_without(bench, cases)
        for label, models in (("none", plain), ("ten", taught)):
            scored = [_on_the_others(model, *case) for model, case in zip(models, cases, strict=True)]
            area = np.mean([auroc(good, bad) for good, bad in scored])
            rates = [_verdicts(scored, [_threshold(model, rate) for model in models]) for rate in (None, LAXER)]
            rows.append([name, label, f"{area:.3f}", *rates])
    return Table(
        "taught", ["Products", "Defects shown", "AUROC", "Rejected / caught", f"At a rate of {LAXER:.0%}"], rows
    )


def _unshown(bench: Bench) -> Table:
    """Up to ten of the commonest kind are shown, on each product that has several kinds."""
    cases = []
    for product in bench.products + bench.wild:
        kinds = [find_images(folder) for folder in sorted((product / "test").iterdir()) if folder.name != "good"]
        if len(kinds) > 1:
            cases.append((product, evenly(max(kinds, key=len), SHOWN)))
    rows, changes = [], []
    for (product, shown), *models in zip(cases, *_with_and_without(bench, cases), strict=True):
        others = [path for path in _defects(product) if path.parent != shown[0].parent]
        before, after = (np.mean(_scores(model, others) > _threshold(model)) for model in models)
        rows.append([product.name, shown[0].parent.name, f"{before:.1%}", f"{after:.1%}"])
        changes.append((before, after))
    rows.append(["**mean**", "", *(f"{share:.1%}" for share in np.mean(changes, 0))])
    return Table("unshown", ["Product", "Kind shown", "Other kinds caught before", "After"], rows)


def _accepted(bench: Bench) -> Table:
    runs = []
    for product in bench.products:
        folder = bench.work / "learning" / f"{product.name}-lot"
        folder.mkdir(parents=True, exist_ok=True)
        for path in evenly(find_images(product / "train"), SHOWN):
            Image.fromarray(other_lot(decode(path).squeeze())).save(folder / f"{path.stem}.bmp")
        runs.append(Run(product / "train", options={"accepted": folder}))
    rows = []
    for label, own in (("none", [Run(each.folder) for each in runs]), ("ten", runs)):
        models, cells = bench.models(own), []
        for changed in (True, False):
            scored = [_on_the_others(m, p, (), changed) for m, p in zip(models, bench.products, strict=True)]
            cells.append(_verdicts(scored, list(map(_threshold, models))))
        rows.append([label, *cells])
    return Table("accepted", ["Frames accepted", "The changed lot: rejected / caught", "The old lot"], rows)


def _with_and_without(bench: Bench, cases: Sequence[tuple[Path, list[Path]]]) -> tuple[list[Path], list[Path]]:
    runs = []
    for product, shown in cases:
        names = [f"{path.parent.name}-{path.name}" for path in shown]
        folder = bench.work / "learning" / f"{product.name}-{fingerprint.digest(map(str.encode, names))}"
        folder.mkdir(parents=True, exist_ok=True)
        for path, name in zip(shown, names, strict=True):
            shutil.copyfile(path, folder / name)
        runs.append(Run(product / "train", options={"defective": folder}))
    return bench.models(Run(each.folder) for each in runs), bench.models(runs)


def _defects(product: Path) -> list[Path]:
    return [path for path in find_images(product / "test") if path.parent.name != "good"]


def _on_the_others(model: Path, product: Path, shown: Sequence[Path], changed: bool = False) -> tuple[Array, Array]:
    """The scores of the good test images, and of the defects that were not shown."""
    others = [path for path in _defects(product) if path not in shown]
    return _scores(model, find_images(product / "test/good"), changed), _scores(model, others, changed)


def _scores(model: Path, paths: Sequence[Path], changed: bool = False) -> Array:
    detector = oddspot.load(model)

    def score(path: Path) -> float:
        return detector.score(other_lot(decode(path).squeeze()) if changed else path).score

    return np.array(list(parallel_map(score, paths)))


def _threshold(model: Path, rate: float | None = None) -> float:
    calibration = Blueprint.from_info(oddspot.read_info(model)).calibration
    return (calibration.at_rate(rate) if rate else calibration).threshold


def _verdicts(scored: Sequence[tuple[Array, Array]], thresholds: Sequence[float]) -> str:
    pairs = list(zip(scored, thresholds, strict=True))
    rejected = np.concatenate([good > threshold for (good, _), threshold in pairs]).mean()
    return f"{rejected:.1%} / {np.mean([(bad > threshold).mean() for (_, bad), threshold in pairs]):.1%}"
