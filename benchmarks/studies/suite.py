"""Accuracy and verdicts on the suite and the wild set, with default settings."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddspot_bench import metrics
from oddspot_bench.evaluation import Evaluation, evaluate
from oddspot_export.convert.exporting import export
from oddspot_export.errors import ExportError, TrainingError
from studies import rivals
from studies.bench import REFUSED, VERDICTS, Bench, Run, verdicts
from studies.tables import Table

SET_ASIDE = ("pill", "paper_bdp01", "grid", "magnetic_tile")  # `fast` and `fine` were designed without these
OURS = ("fast", "fine")
PUBLISHED = ("mobilenet-ae", "efficientad")
type Results = dict[Path, Evaluation | None]


class Variant(NamedTuple):
    recipe: str
    seed: int = 0
    int8: bool = False
    engine: str | None = None

    @property
    def on_wild(self) -> bool:
        return self.recipe in OURS and not self.int8 and not self.engine


VARIANTS = {
    "fast": Variant("fast"),
    "fast, on OpenVINO": Variant("fast", engine="openvino"),
    "fast, seed 1": Variant("fast", 1),
    "fast, seed 2": Variant("fast", 2),
    "fast, INT8": Variant("fast", int8=True),
    "fine": Variant("fine"),
    "fine, INT8": Variant("fine", int8=True),
    "mobilenet-ae": Variant("mobilenet-ae"),
    "mobilenet-ae, INT8": Variant("mobilenet-ae", int8=True),
    "efficientad": Variant("efficientad"),
}


def run(bench: Bench) -> list[Table]:
    both = bench.products + bench.wild
    results = {
        label: _measure(bench, variant, both if variant.on_wild else bench.products, pixels=label in OURS)
        for label, variant in VARIANTS.items()
    }
    sets = [
        Table(
            name,
            ["Recipe", *VERDICTS],
            [[label, *verdicts([own[each] for each in group])] for label, own in results.items() if group[0] in own],
        )
        for name, group in (("suite", bench.products), ("wild", bench.wild))
    ]
    published = [[each.name, *(verdicts([results[name][each]])[0] for name in PUBLISHED)] for each in bench.products]
    return [
        *sets,
        _products(bench, results),
        Table("published", ["Product", *PUBLISHED], published),
        _pixels(results),
    ]


def _measure(bench: Bench, variant: Variant, products: list[Path], pixels: bool) -> Results:
    models, results = bench.models(Run(product / "train", variant.recipe, variant.seed) for product in products), {}
    for product, model in zip(products, models, strict=True):
        chosen = model.with_suffix(".int8.onnx") if variant.int8 else model
        if model.exists() and not chosen.exists():
            with suppress(TrainingError, ExportError):  # blind in INT8, or stopped by the gate
                export(model, chosen, precision="int8", images=product / "train")
        results[product] = evaluate(chosen, product, engine=variant.engine, pixels=pixels) if chosen.exists() else None
    return results


def _products(bench: Bench, results: dict[str, Results]) -> Table:
    both = bench.products + bench.wild
    groups = {each.name + "†" * (each.name in SET_ASIDE): [each] for each in both}
    groups["**those that guided the design**"] = [each for each in both if each.name not in SET_ASIDE]
    groups["**those set aside**†"] = [each for each in both if each.name in SET_ASIDE]
    rows = []
    for label, group in groups.items():
        ours = [verdicts([results[name][each] for each in group]) for name in OURS]
        areas = (np.mean([metrics.auroc(*rivals.kept_scores(bench, n, p)[0]) for p in group]) for n in rivals.NAMES)
        rates = (f"{rejected}; {caught}" if area != REFUSED else "" for area, rejected, caught in ours)
        rows.append([label, *(cells[0] for cells in ours), *(f"{area:.3f}" for area in areas), *rates])
    return Table("products", ["Product", *OURS, *rivals.NAMES, *(f"{name}: rejected; caught" for name in OURS)], rows)


def _pixels(results: dict[str, Results]) -> Table:
    found = {
        product.name: [[each.pixel_auroc, each.aupro, each.iou] for name in OURS if (each := results[name][product])]
        for product, result in results["fast"].items()
        if result and result.aupro is not None
    }
    figures = {**found, "**mean**": np.mean(np.array(list(found.values()), float), 0).tolist()}
    rows = [[name, *(" / ".join(f"{value:.3f}" for value in own) for own in both)] for name, both in figures.items()]
    return Table("pixels", ["Product", *OURS], rows)
