"""Rebuild the built-in zoo's detectors, cards and catalogue: `make zoo`."""

import os
import shutil
import tempfile
from pathlib import Path

import safetensors

from oddspot_bench.comparison import compare
from oddspot_bench.latency import cpu_name
from oddspot_zoo.catalogue.index import SHELF, Entry, write_index
from oddspot_zoo.catalogue.publishing import publish
from oddspot_zoo.demo.drawn import PRODUCTS, draw_product
from oddspot_zoo.downloads import sha256_of
from studies.bench import Bench, Run

_DRAWN = "Apache-2.0", "{} drawn by oddspot; no camera took them"
_PIPED = "CC BY 4.0", "PIPED paper BDP01 (Bianconi, Ceccarelli, Fernández and Saetta, 2014)"
# Name: the recipe, the product, and the licence and description of its images.
DETECTORS = {
    "drawn-pill-fast": ("fast", "pill", _DRAWN[0], _DRAWN[1].format("Pills")),
    "paper-mobilenet-ae": ("mobilenet-ae", "paper_bdp01", *_PIPED),
    "paper-efficientad": ("efficientad", "paper_bdp01", *_PIPED),
    "drawn-xray-adm": ("efficientad-adm", "bar", _DRAWN[0], _DRAWN[1].format("Radiographs of a chocolate bar")),
}
THZ = Entry(
    "thz-food",
    "detector",
    "none stated for the images, so no model is passed on",
    recipe="efficientad-adm",
    input="45x37 colour 8-bit",
    training_data="Your own copy of kpapadop1/Inline-Food-Inspection-THz: one food's ifi_thz_reference.png files",
    command="oddspot train GOOD_DIR -o thz-food.onnx --recipe efficientad-adm",
)


def images_for(name: str, data: Path, work: Path) -> Path:
    """The folder, with `train` and `test`, behind a zoo detector."""
    product = DETECTORS[name][1]
    if product not in PRODUCTS:
        return data / "suite" / product
    draw_product(product, work / product, good=50, each=15, seed=1)
    return work / product


def rebuild(bench: Bench) -> None:
    folders = [images_for(name, bench.data, bench.work) for name in DETECTORS]
    runs = [
        Run(folder / "train", recipe, options={"licence": licence})
        for folder, (recipe, _, licence, _) in zip(folders, DETECTORS.values(), strict=True)
    ]
    models = bench.models(runs)
    write_index(SHELF, [THZ, _teacher()])
    for (name, (*_, about)), model, folder in zip(DETECTORS.items(), models, folders, strict=True):
        (row,) = compare([model], folder)
        engine = min(row.latency_ms, key=lambda each: row.latency_ms[each])
        notes = (
            f"On test images that it never saw: {row.evaluation.sentence} Latency is the median on one thread of an "
            f"{cpu_name()}, with {engine}. `make zoo` trains and measures it again.\n\n"
            "It knows only this product under this light. Train your own for any other."
        )
        shutil.rmtree(SHELF / name, ignore_errors=True)
        figures = {"auroc": round(row.evaluation.auroc or 0, 3), "latency_ms": round(row.latency_ms[engine], 1)}
        publish([model], SHELF, name=name, training_data=about, notes=notes, **figures)
    (SHELF / ".lock").unlink(missing_ok=True)


def _teacher() -> Entry:
    path = SHELF / Entry("pdn-cpu", "teacher", "").file
    with safetensors.safe_open(path, "numpy") as file:
        about = file.metadata()
    facts = {"recipe": "efficientad", "input": "any", "training_data": about["origin"], "sha256": sha256_of(path)}
    return Entry.from_json(
        {"name": "pdn-cpu", "kind": "teacher", "licence": about["licence"], "size": path.stat().st_size} | facts
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rebuild(Bench(Path(os.environ["ODDSPOT_DATA"]), Path(scratch)))
