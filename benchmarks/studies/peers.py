"""All four recipes beside anomalib's PaDiM, PatchCore and EfficientAD-S. Run it on an idle machine."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from oddspot.folders import find_images
from oddspot.modelfile import ModelFile
from oddspot_bench import metrics
from oddspot_bench.charts import Point, accuracy_against_latency
from oddspot_bench.evaluation import evaluate
from oddspot_bench.latency import profile
from oddspot_export.convert.exporting import export
from oddspot_export.convert.sources import whole_onnx
from oddspot_export.errors import TrainingError
from oddspot_export.files import write_whole
from oddspot_zoo.recipes.table import RECIPES
from studies.bench import CLI, REFUSED, Bench, timed
from studies.tables import Table

PEERS = ("PaDiM", "PatchCore", "EfficientAD-S")
HEADLINE = ("fast", "PatchCore", "PaDiM")
EXPORTED = "weights/onnx/model.onnx"
TIMED = "bottle"
CHART = Path("docs/accuracy-latency.png")


def run(bench: Bench) -> list[Table]:
    products, timed_product = bench.products, bench.data / "suite" / TIMED
    rows, headline, points, moved = [], [], [], []
    for name in (*RECIPES, *PEERS):
        train = _ours if name in RECIPES else _theirs
        model, seconds, _ = train(bench, name, timed_product)
        areas = [] if name == PEERS[-1] else [train(bench, name, product)[2] for product in products]
        profiles = profile(model)
        best = min(profiles, key=lambda each: each.p50_ms)
        label = name if name in RECIPES else f"anomalib {name}"
        rows.append(
            [
                label,
                *([f"{area:.3f}" for area in (*areas, np.mean(areas))] if areas else [""] * (len(products) + 1)),
                *(f"{each.p50_ms:.1f}" for each in profiles),
                f"{seconds:.0f}" if areas else "",
                f"{model.stat().st_size / 1e6:.1f}",
                round(best.memory_mb),
                f"{best.load_ms / 1e3:.2f}",
            ]
        )
        if name in HEADLINE:
            costs = f"{best.p50_ms:.1f} ms", f"{seconds:.0f} s", f"{model.stat().st_size / 1e6:.0f} MB"
            headline.append([label, ", ".join(f"{area:.3f}" for area in areas), *costs])
        points.append(Point(label, float(np.mean(areas)) if areas else None, {p.engine: p.p50_ms for p in profiles}))
        if name in PEERS[:-1]:
            moved.append(_wrapped(bench, name, min(products, key=lambda each: len(list(each.glob("*/*/*"))))))
    names = [product.name for product in products]
    accuracy_against_latency(points, f"AUROC: mean of {', '.join(names)}. Latency: {TIMED}, one thread", CHART)
    columns = "onnxruntime ms", "OpenVINO ms", "Training s", "File MB", "Memory MB", "Load s"
    return [
        Table("peers", ["Model", *names, "Mean AUROC", *columns], rows),
        Table("headline-peers", ["Model", f"AUROC: {', '.join(names)}", "Latency", "Training", "File"], headline),
        Table("wrapped", ["Export", "Product", "AUROC in anomalib", "Wrapped by `oddspot export`"], moved),
    ]


def _wrapped(bench: Bench, name: str, product: Path) -> list[str]:
    """Wrapping needs good images that the peer has not seen, so it learns from every other one."""
    half = bench.work / "halves" / f"{product.name}-half"
    good = find_images(product / "train")
    for path in find_images(product):
        place = Path("held-out", path.name) if path in good[1::2] else path.relative_to(product)
        write_whole(half / place, path.read_bytes())
    theirs, _, area = _theirs(bench, name, half)
    try:
        wrapped = export(theirs.parent / EXPORTED, theirs.with_name("wrapped.onnx"), images=half / "held-out")
    except TrainingError:
        return [name, product.name, f"{area:.3f}", REFUSED]
    return [name, product.name, f"{area:.3f}", f"{evaluate(wrapped.path, product, pixels=False).auroc:.3f}"]


def _ours(bench: Bench, recipe: str, product: Path) -> tuple[Path, float, float]:
    """The model, its training time and its AUROC."""
    model = bench.kept / "timed" / recipe / f"{product.name}.onnx"
    clock = model.with_suffix(".seconds")
    if not clock.exists():
        seconds, _ = timed(*CLI, "train", product / "train", "-o", model, "--recipe", recipe)
        clock.write_text(str(seconds))
    return model, float(clock.read_text()), evaluate(model, product, pixels=False).auroc


def _theirs(bench: Bench, name: str, product: Path) -> tuple[Path, float, float]:
    folder = bench.work / "peers" / name / product.name
    if not (folder / "record.json").exists():
        script = Path(__file__).with_name("peer_training.py")
        subprocess.run([_python(bench), "-P", script, name, product, folder], check=True, stdout=sys.stderr)
    if not (folder / "model.onnx").exists():
        write_whole(folder / "model.onnx", whole_onnx(ModelFile.read(folder / EXPORTED)).SerializeToString())
    record = json.loads((folder / "record.json").read_text())
    if not record:
        return folder / "model.onnx", np.nan, np.nan
    scores, good = np.array(list(record["scores"].values())), [Path(p).parent.name == "good" for p in record["scores"]]
    return folder / "model.onnx", record["training_s"], metrics.auroc(scores[good], np.delete(scores, good))


def _python(bench: Bench) -> Path:
    """anomalib brings its own PyTorch and several GB more, so it gets an environment of its own."""
    python = bench.peer_python or bench.work / "anomalib/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "anomalib[openvino]==2.9.*"], check=True)
    return python
