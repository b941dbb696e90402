"""Accuracy and verdicts on the ten products, with default settings."""

import numpy as np

from oddspot_bench.evaluation import Evaluation, evaluate
from oddspot_bench.studies.bench import Bench, Run, Table, verdicts
from oddspot_export.convert import export

SEEDS = (0, 1, 2)


def run(bench: Bench) -> list[Table]:
    products = bench.products
    results: dict[str, list[Evaluation]] = {}

    def measure(label: str, recipe: str, seed: int = 0, int8: bool = False, engine: str | None = None) -> None:
        models = bench.models(Run(product / "train", recipe, seed) for product in products)
        results[label] = []
        for product, model in zip(products, models, strict=True):
            chosen = model.with_suffix(".int8.onnx") if int8 else model
            if not chosen.exists():
                export(model, chosen, precision="int8", images=product / "train")
            results[label].append(evaluate(chosen, product, engine=engine, pixels=label == recipe))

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
        [label, f"{np.mean([r.auroc for r in each]):.4f}", *verdicts(each)[1:]] for label, each in results.items()
    ]
    rows = [
        [
            product.name,
            *(f"{results[recipe][number].auroc:.3f}" for recipe in recipes),
            f"{fast.false_rejects.count}/{fast.false_rejects.total}",
            f"{1 - fast.escapes.rate:.0%}",
            "" if fast.aupro is None else f"{fast.pixel_auroc:.3f} / {fast.aupro:.3f}",
        ]
        for number, (product, fast) in enumerate(zip(products, results["fast"], strict=True))
    ]
    header = ["Product", *recipes, "fast: rejected", "fast: caught", "fast: pixel AUROC / AUPRO"]
    return [
        Table("suite", ["Recipe", "AUROC", "Good parts rejected", "Defects caught"], summary),
        Table("products", header, rows),
    ]
