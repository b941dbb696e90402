"""anomalib's models, trained in an environment of their own. Their scores take an hour, so they are kept as data."""

import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot.modelfile import ModelFile
from oddspot_export.convert.sources import whole_onnx
from oddspot_export.files import write_whole
from studies import fingerprint
from studies.bench import Bench
from studies.changes import CHANGES
from studies.tables import RESULTS

ANOMALIB = "anomalib[openvino]==2.9.*"
NAMES = ("PatchCore", "PaDiM")
EXPORTED = "weights/onnx/model.onnx"


class Scores(NamedTuple):
    good: Array
    defective: Array

    @classmethod
    def among(cls, by_path: dict[Path, float]) -> Scores:
        good, scores = np.array([path.parent.name == "good" for path in by_path]), np.array(list(by_path.values()))
        return cls(scores[good], scores[~good])


class Rival(NamedTuple):
    """One model, trained on one product."""

    folder: Path
    training_s: float
    scores: dict[str, float]


def trained(bench: Bench, name: str, product: Path, *tests: Path, export: bool = False) -> Rival:
    """It scores the images in `tests`. With `export`, its folder also holds the whole graph as `model.onnx`."""
    folder = bench.work / ("exported" if export else "scored") / name / product.name
    if not (folder / "record.json").exists():
        script, flag = Path(__file__).with_name("peer_training.py"), "export" if export else "-"
        subprocess.run(
            [_python(bench), "-P", script, name, product, folder, flag, *tests], check=True, stdout=sys.stderr
        )
    if export and not (folder / "model.onnx").exists():
        write_whole(folder / "model.onnx", whole_onnx(ModelFile.read(folder / EXPORTED)).SerializeToString())
    return Rival(folder, **json.loads((folder / "record.json").read_bytes()))


def kept_scores(bench: Bench, name: str, product: Path) -> list[Scores]:
    """On each of `test_folders`. They are measured again if an image has changed."""
    tests = test_folders(bench, product)
    key = fingerprint.digest(part.encode() for part in (ANOMALIB, *map(fingerprint.of_images, (product, *tests[1:]))))
    file = RESULTS / "rivals" / f"{name}.jsonl"
    kept = {each["product"]: each for each in map(json.loads, file.read_bytes().splitlines())} if file.exists() else {}
    if kept.get(product.name, {}).get("images") != key:
        found = {Path(path): score for path, score in trained(bench, name, product, *tests).scores.items()}
        groups = ({path: found[path] for path in found if path.is_relative_to(folder)} for folder in tests)
        scores = [[np.round(each, 3).tolist() for each in Scores.among(group)] for group in groups]
        kept[product.name] = {"product": product.name, "images": key, "scores": scores}
        write_whole(file, "".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in kept.values()).encode())
    return [Scores(*map(np.array, groups)) for groups in kept[product.name]["scores"]]


def test_folders(bench: Bench, product: Path) -> list[Path]:
    return [product / "test", *([_day_two(bench, product)] if product.parent.name == "suite" else [])]


def _day_two(bench: Bench, product: Path) -> Path:
    """A copy of the test images with one change each, dealt in turn: all nine on each would take PatchCore too long."""
    folder = bench.work / "day-two" / product.name
    for path, change in zip(find_images(product / "test"), cycle(CHANGES.values())):
        target = folder / path.parent.name / f"{path.stem}.bmp"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(change(decode(path).squeeze())).save(target)
    return folder


def _python(bench: Bench) -> Path:
    """anomalib brings its own PyTorch and several GB more."""
    python = bench.peer_python or bench.work / "anomalib/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", ANOMALIB], check=True)
    return python
