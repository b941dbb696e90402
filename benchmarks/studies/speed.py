"""Latency beside the yardstick, start-up, and training time. Run it on an idle machine."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import oddspot
from oddspot.engines import ENGINES
from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot_export.convert.exporting import export
from oddspot_export.convert.frameworks import require_framework
from oddspot_export.preprocess.layout import Layout
from studies.bench import CLI, Bench, Run, timed
from studies.tables import Table
from studies.yardstick import in_turns, yardstick

RECIPES = ("fast", "fine", "mobilenet-ae", "efficientad")
SIZES = {"45x37": (45, 37), "5 MP": (2448, 2048), "20 MP": (5472, 3648)}


def run(bench: Bench) -> list[Table]:
    bottle, screw = (bench.data / "suite" / name / "train" for name in ("bottle", "screw"))
    runs = {f"{recipe}, bottle (448x448)": Run(bottle, recipe) for recipe in RECIPES}
    runs["fast, screw (turned back)"] = Run(screw)
    runs |= {f"fast, {name} colour": Run(_resized(bench, bottle, size)) for name, size in SIZES.items()}
    pocket, blister = _resized(bench, bottle, (200, 200)), _resized(bench, bottle, (200, 200), (2, 5))
    runs["fast, one 200x200 pocket"] = Run(pocket)
    runs["fast, a blister of ten"] = Run(blister, options={"layout": Layout(grid=(2, 5))})
    cases = {
        name: (model, run.folder) for (name, run), model in zip(runs.items(), bench.models(runs.values()), strict=True)
    }
    for name, (model, folder) in list(cases.items())[:3]:
        small = export(model, model.with_suffix(".int8.onnx"), precision="int8", images=folder).path
        cases[name.replace(",", " INT8,")] = small, folder

    rows, reference = [], yardstick()
    for name, (model, folder) in cases.items():
        frame = decode(find_images(folder)[0])
        unit, *times = in_turns([reference, *(partial(oddspot.load(model, each).score, frame) for each in ENGINES)])
        rows.append([name, *(f"{ms:.2f} ms ({unit / ms:.2f})" for ms in times)])

    image, fast = find_images(bottle)[0], bench.path(Run(bottle))
    embed = "import sys, oddspot; oddspot.load(sys.argv[1], sys.argv[3]).score(sys.argv[2])"
    commands: dict[str, list[object]] = {
        "`oddspot --help`": [*CLI, "--help"],
        **{
            f"import, load and score one frame, {each}": [sys.executable, "-c", embed, fast, image, each]
            for each in ENGINES
        },
        "`oddspot score` with a zoo name": [*CLI, "score", "drawn-pill-fast", image],
        "`oddspot train` on bottle": [*CLI, "train", bottle, "-o", bench.work / "timed.onnx"],
        "the same with `--recipe fine`": [*CLI, "train", bottle, "-o", bench.work / "timed.onnx", "--recipe", "fine"],
    }
    processes = []
    for name, command in commands.items():
        seconds, memory = np.median([timed(*command) for _ in range(3)], 0)
        processes.append([name, f"{seconds:.2f}", round(1e3 * seconds / unit), round(memory)])
    return [
        Table("latency", [f"Model and frame (yardstick: {unit:.1f} ms)", *ENGINES], rows),
        Table("processes", ["Whole process", "Seconds", "Yardsticks", "Peak MB"], processes),
        _keras_fit(),
    ]


def _resized(bench: Bench, source: Path, size: tuple[int, int], grid: tuple[int, int] = (1, 1)) -> Path:
    folder = bench.work / "resized" / f"{size[0] * grid[1]}x{size[1] * grid[0]}" / "train"
    folder.mkdir(parents=True, exist_ok=True)
    for path in find_images(source)[:10]:
        if not (folder / path.name).exists():
            pocket = np.asarray(Image.open(path).resize(size))
            Image.fromarray(np.tile(pocket, (*grid, 1))).save(folder / path.name, quality=95)
    return folder


def _keras_fit() -> Table:
    """Both from an unbuilt model to a trained one, on as many features as bottle gives."""
    require_framework("keras")
    import keras

    from oddspot_zoo.recipes.mobilenet_ae import fitting, model

    def plain(samples: Array) -> None:
        coder = model.autoencoder(samples.shape[1])
        coder.compile(keras.optimizers.Adamax(fitting.LEARNING_RATE), "mse")
        coder.fit(samples, samples, fitting.BATCH, fitting.EPOCHS, verbose=0)

    def ours(samples: Array) -> None:
        fitting.Trainer(samples.shape[1], 0).fit(samples)

    seconds = {}
    samples = np.random.default_rng(0).random((209, 4000), np.float32)
    for fit in (plain, ours) * 2:  # the first round warms up
        start = time.perf_counter()
        fit(samples)
        seconds[fit] = time.perf_counter() - start
    row = [f"{seconds[plain]:.1f} s", f"{seconds[ours]:.1f} s", f"{seconds[plain] / seconds[ours]:.1f}"]
    return Table("keras-fit", ["Plain `model.fit`", "Ours", "Times as fast"], [row])
