"""Fish bones in X-ray crops: each recipe, and each step of the X-ray chain."""

from typing import Any

import numpy as np

from oddspot.folders import find_images
from oddspot.frames import decode
from oddspot_export.preprocess.layout import Layout
from oddspot_zoo.recipes.table import RECIPES
from studies.bench import VERDICTS, Bench, Run, verdicts
from studies.tables import Table


def run(bench: Bench) -> list[Table]:
    product = bench.data / "fishbones"
    low, high = np.quantile([decode(path) for path in find_images(product / "train")], [0.001, 0.999]).round()
    steps: dict[str, dict[str, Any]] = {
        f"range {low:g}, {high:g}": {"range": (float(low), float(high))},
        "gamma 0.7": {"gamma": 0.7},
        "denoise 1": {"denoise": 1.0},
        "binarise": {"binarise": True},
    }
    steps["all four"] = {key: value for step in steps.values() for key, value in step.items()}
    steps["2x2 segments"] = {"grid": (2, 2)}
    runs = {(recipe, "none"): Run(product / "train", recipe) for recipe in RECIPES}
    runs |= {("fast", name): Run(product / "train", options={"layout": Layout(**step)}) for name, step in steps.items()}
    bench.models(runs.values())
    rows = [[*case, *verdicts([bench.evaluate(run, product)])] for case, run in runs.items()]
    return [Table("fishbones", ["Recipe", "Steps", *VERDICTS], rows)]
