"""Accuracy and verdicts on the suite and the wild set, with default settings."""

from contextlib import suppress
from itertools import chain

import numpy as np

from oddspot_bench.evaluation import Evaluation, evaluate
from oddspot_export.convert.exporting import export
from oddspot_export.errors import TrainingError
from studies.bench import VERDICTS, Bench, Run, verdicts
from studies.tables import Table

SEEDS = (0, 1, 2)


def run(bench: Bench) -> list[Table]:
    products = bench.products
    results: dict[str, list[Evaluation | None]] = {}

    def measure(label: str, recipe: str, seed: int = 0, int8: bool = False, engine: str | None = None) -> None:
        models = bench.models(Run(product / "train", recipe, seed) for product in products)
        results[label] = []
        for product, model in zip(products, models, strict=True):
            chosen = model.with_suffix(".int8.onnx") if int8 else model
            if model.exists() and not chosen.exists():
                with suppress(TrainingError):  # blind in INT8
                    export(model, chosen, precision="int8", images=product / "train")
            result = evaluate(chosen, product, engine=engine, pixels=label == "fast") if chosen.exists() else None
            results[label].append(result)

    recipes = "fast", "mobilenet-ae", "efficientad"
    for recipe in recipes:
        measure(recipe, recipe)
        if recipe == "fast":
            measure("fast, on OpenVINO", recipe, engine="openvino")
            for seed in SEEDS[1:]:
                measure(f"fast, seed {seed}", recipe, seed)
        if recipe != "efficientad":
            measure(f"{recipe}, INT8", recipe, int8=True)

    summary = [
        [label, f"{np.mean([r.auroc for r in each if r]):.4f}", *verdicts(each)[1:]] for label, each in results.items()
    ]
    rows = [
        [
            product.name,
            *(verdicts([results[recipe][number]])[0] for recipe in recipes),
            f"{fast.false_rejects.count}/{fast.false_rejects.total}",
            f"{1 - fast.escapes.rate:.0%}",
            "" if fast.aupro is None else f"{fast.pixel_auroc:.3f} / {fast.aupro:.3f}",
        ]
        for number, (product, fast) in enumerate(zip(products, results["fast"], strict=True))
        if fast
    ]
    header = ["Product", *recipes, "fast: rejected", "fast: caught", "fast: pixel AUROC / AUPRO"]
    wild = _wild(bench)
    every_seed = [results["fast"], *(results[f"fast, seed {seed}"] for seed in SEEDS[1:])]
    headline = [
        [
            f"{len(products)} products that mostly lie in a fixture, {len(SEEDS)} seeds",
            *verdicts([*chain(*every_seed)]),
        ],
        [f"{len(wild)} harder ones: natural goods, small defects", *verdicts(list(wild.values()))],
    ]
    wild_rows = [[name, *verdicts([result])] for name, result in wild.items()]
    return [
        Table("headline", ["The default recipe on", *VERDICTS], headline),
        Table("wild", ["Product", *VERDICTS], [*wild_rows, ["all", *verdicts(list(wild.values()))]]),
        Table("suite", ["Recipe", *VERDICTS], summary),
        Table("products", header, rows),
    ]


def _wild(bench: Bench) -> dict[str, Evaluation | None]:
    # The proportions of magnetic_tile's frames vary, which no recipe takes.
    products = sorted(path for path in (bench.data / "wild").iterdir() if path.name != "magnetic_tile")
    runs = [Run(product / "train") for product in products]
    bench.models(runs)
    return {product.name: bench.evaluate(run, product) for run, product in zip(runs, products, strict=True)}
