"""The recipes beside anomalib's PatchCore, PaDiM and EfficientAD-S. Run it on an idle machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddspot.folders import find_images
from oddspot_bench import metrics
from oddspot_bench.evaluation import evaluate
from oddspot_bench.latency import profile
from oddspot_export.convert.exporting import export
from oddspot_export.errors import TrainingError
from oddspot_export.files import write_whole
from oddspot_zoo.recipes.table import RECIPES
from studies import rivals
from studies.bench import CLI, REFUSED, Bench, Run, timed
from studies.chart import Standing, draw
from studies.rivals import Scores
from studies.tables import Table

UNTRAINED = "EfficientAD-S"
HEADLINE = ("fast", "fine", *rivals.NAMES)
TIMED, WRAPPED = "bottle", "cookie"
RIVALS_RATE = 0.02  # of a product's good test images may lie over a peer's threshold
CHART = Path("docs/accuracy-latency.png")


class Judged(NamedTuple):
    scores: Scores
    threshold: float


def run(bench: Bench) -> list[Table]:
    product, costs, headline, standings = bench.data / "suite" / TIMED, [], {}, []
    for name in (*RECIPES, *rivals.NAMES, UNTRAINED):
        model, seconds = (_ours if name in RECIPES else _theirs)(bench, name, product)
        profiles, size = profile(model), model.stat().st_size / 1e6
        best = min(profiles, key=lambda each: each.p50_ms)
        label = name if name in RECIPES else f"anomalib {name}"
        latencies, training = (f"{each.p50_ms:.1f}" for each in profiles), "" if name == UNTRAINED else f"{seconds:.0f}"
        costs.append([label, *latencies, training, f"{size:.1f}", round(best.memory_mb), f"{best.load_ms / 1e3:.2f}"])
        if name in HEADLINE:
            suite, wild, day_two = map(_figures, _judged(bench, name))
            standings.append(Standing(label, best.p50_ms, suite[0], wild[0], day_two[1]))
            headline[label] = [
                *(cell for area, *rates in (suite, wild) for cell in (f"{area:.3f}", _rates(*rates))),
                _rates(*day_two[1:]),
                *(f"{best.p50_ms:.1f} ms", f"{seconds:.0f} s", f"{size:.0f} MB"),
            ]
    draw(standings, CHART)
    labels = (
        *("Ten products in fixtures: AUROC", "good rejected / defects caught"),
        *("Ten harder ones: AUROC", "good rejected / defects caught"),
        "Day two: good rejected / defects caught",
        *("Latency", "Training", "File"),
    )
    columns = "onnxruntime ms", "OpenVINO ms", "Training s", "File MB", "Memory MB", "Load s"
    moved = [_wrapped(bench, name, bench.data / "suite" / WRAPPED) for name in rivals.NAMES]
    return [
        Table("headline", ["", *headline], [list(row) for row in zip(labels, *headline.values(), strict=True)]),
        Table("peers", ["Model", *columns], costs),
        Table("wrapped", ["Export", "Product", "AUROC in anomalib", "Wrapped by `oddspot export`"], moved),
    ]


def _judged(bench: Bench, name: str) -> tuple[list[Judged], list[Judged], list[Judged]]:
    """Each product of the suite, of the wild set, and of the suite on day two."""
    found = {}
    for product in bench.products + bench.wild:
        if name in RECIPES:
            (model,) = bench.models([Run(product / "train", name)])
            results = [evaluate(model, folder, pixels=False) for folder in rivals.test_folders(bench, product)]
            found[product] = [Judged(Scores.among({i.path: i.score for i in r.images}), r.threshold) for r in results]
        else:
            kept = rivals.kept_scores(bench, name, product)
            threshold = float(np.quantile(kept[0].good, 1 - RIVALS_RATE, method="higher"))
            found[product] = [Judged(scores, threshold) for scores in kept]
    suite, day_two = zip(*(found[product] for product in bench.products), strict=True)
    return list(suite), [found[product][0] for product in bench.wild], list(day_two)


def _figures(products: Sequence[Judged]) -> tuple[float, float, float]:
    """Mean AUROC, the share of all good parts rejected, and the mean share of defects caught."""
    rejected = np.concatenate([scores.good > threshold for scores, threshold in products]).mean()
    caught = np.mean([(scores.defective > threshold).mean() for scores, threshold in products])
    return float(np.mean([metrics.auroc(*each.scores) for each in products])), float(rejected), float(caught)


def _rates(rejected: float, caught: float) -> str:
    return f"{rejected:.1%} / {caught:.0%}"


def _wrapped(bench: Bench, name: str, product: Path) -> list[str]:
    """Wrapping needs good images that the peer has not seen, so it learns from every other one."""
    half = bench.work / "halves" / f"{product.name}-half"
    good = find_images(product / "train")
    for path in find_images(product):
        place = Path("held-out", path.name) if path in good[1::2] else path.relative_to(product)
        write_whole(half / place, path.read_bytes())
    folder, _, scores = rivals.trained(bench, name, half, half / "test", export=True)
    row = [name, product.name, f"{metrics.auroc(*Scores.among({Path(p): s for p, s in scores.items()})):.3f}"]
    try:
        wrapped = export(folder / rivals.EXPORTED, folder / "wrapped.onnx", images=half / "held-out")
    except TrainingError:
        return [*row, REFUSED]
    return [*row, f"{evaluate(wrapped.path, product, pixels=False).auroc:.3f}"]


def _ours(bench: Bench, recipe: str, product: Path) -> tuple[Path, float]:
    """The model, and its training time."""
    model = bench.kept / "timed" / recipe / f"{product.name}.onnx"
    clock = model.with_suffix(".seconds")
    if not clock.exists():
        seconds, _ = timed(*CLI, "train", product / "train", "-o", model, "--recipe", recipe)
        clock.write_text(str(seconds))
    return model, float(clock.read_text())


def _theirs(bench: Bench, name: str, product: Path) -> tuple[Path, float]:
    folder, seconds, _ = rivals.trained(bench, name, product, export=True)
    return folder / "model.onnx", seconds
