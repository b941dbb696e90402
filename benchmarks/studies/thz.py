"""The sub-THz paper's two protocols, as published and controlled."""

from itertools import product

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.recipes.table import RECIPES
from studies.bench import REFUSED, Bench, Run
from studies.tables import Table
from studies.thz_data import unpack

VERSIONS = ("published", "controlled")
# The paper's AUROC / F1 for chocolate wafer, jelly cookie, vanilla crescent, wafer roll, and their mean.
PAPER = {
    "one-class": {
        "PaDiM": "0.949 / 0.972, 0.851 / 0.932, 0.924 / 0.959, 0.998 / 0.972, 0.930 / 0.959",
        "PatchCore": "0.993 / 0.959, 0.961 / 0.959, 0.956 / 0.959, 1.000 / 0.986, 0.977 / 0.966",
        "EfficientAD": "0.940 / 0.907, 0.993 / 0.959, 1.000 / 0.986, 1.000 / 0.986, 0.983 / 0.959",
        "with ADM": "0.951 / 0.930, 1.000 / 0.986, 0.993 / 0.972, 1.000 / 0.986, 0.986 / 0.968",
    },
    "lofo": {
        "PatchCore": "0.712 / 0.707, 0.812 / 0.759, 0.721 / 0.703, 0.725 / 0.732, 0.743 / 0.725",
        "EfficientAD": "0.988 / 0.932, 0.975 / 0.925, 0.910 / 0.849, 0.586 / 0.654, 0.865 / 0.840",
        "with ADM": "0.996 / 0.958, 0.935 / 0.917, 0.938 / 0.883, 0.665 / 0.759, 0.884 / 0.879",
    },
}


def run(bench: Bench) -> list[Table]:
    root = bench.work / "thz"
    foods = unpack(next((bench.data / "thz").glob("*.zip")), root)
    runs = {
        (protocol, recipe): [Run(root / protocol / food / "train", recipe) for food in foods]
        for protocol, recipe in product(PAPER, RECIPES)
    }
    bench.models(run for group in runs.values() for run in group)

    figures: dict[tuple[str, str, str], Array] = {}
    for (case, group), version in product(runs.items(), VERSIONS):
        results = [bench.evaluate(run, run.folder.parent / version) for run in group]
        figures[*case, version] = np.array(
            [[each.auroc, each.best_possible_f1, each.f1] if each else [np.nan] * 3 for each in results]
        )

    tables = []
    for protocol, papers in PAPER.items():
        rows = [[f"the paper: {name}", "published", *cells.split(", ")] for name, cells in papers.items()]
        for version, recipe in product(VERSIONS, RECIPES):
            values = figures[protocol, recipe, version]
            rows.append([recipe, version, *map(_cell, (*values, values.mean(0)))])
        tables.append(Table(f"thz-{protocol}", ["Method", "Images", *foods, "Mean"], rows))
    return tables


def _cell(figures: Array) -> str:
    return REFUSED if np.isnan(figures).any() else " / ".join(f"{figure:.3f}" for figure in figures)
