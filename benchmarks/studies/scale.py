"""Every command and its Python call, from 10 images to 5,000 and from 45x37 to 20 MP, on drawn pills."""

import shutil
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import oddspot
import oddspot_bench
import oddspot_export
import oddspot_zoo
from oddspot.archive import cores, parallel_map
from oddspot_zoo.demo.drawn import pill
from studies.bench import CLI, Bench, timed
from studies.tables import Table

USUAL, TINY, HUGE = (320, 320), (45, 37), (5472, 3648)
LARGEST, TILED = (8900, 8900), (3104, 3104)  # at the limits of size
DISTINCT = 2000  # further images are copies


def run(bench: Bench) -> list[Table]:
    rows, out = [], bench.work / "scale"

    def measure(name: str, arguments: list[object], call: Callable[[], object]) -> float:
        seconds, memory = timed(*CLI, *arguments)
        start = time.perf_counter()
        call()
        rows.append([name, f"{seconds:.2f}", round(memory), f"{time.perf_counter() - start:.2f}"])
        return seconds

    def score(model: Path, folder: Path, engine: str | None = None, workers: int | None = None) -> None:
        deque(oddspot.score_files(oddspot.load(model, engine), folder, workers), 0)

    for size, count in ((TINY, 10), (HUGE, 10), (USUAL, 10), (USUAL, 2000), (USUAL, 200)):
        good, model, what = _pills(out, size, count) / "good", out / "m.onnx", f"{count} of {size[0]}x{size[1]}"
        measure(f"train, {what}", ["train", good, "-o", model], partial(oddspot_zoo.train, good, model))
        if count == 10:
            measure(f"score, {what}", ["score", model, good], partial(score, model, good))
            picture = out / "p.png"
            measure(f"preview, {what}", ["preview", good, "-o", picture], partial(oddspot_zoo.preview, good, picture))

    for name, size, count, flags in (("79 MP", LARGEST, 6, ()), ("1,024 tiles", TILED, 5, ("--tile", 128))):
        command = "train", _pills(out, size, count) / "good", "-o", out / "limit.onnx", *flags
        rows.append([f"train, {count} of {name}", *_cells(timed(*CLI, *command)), ""])

    for count in (500, 5000):
        folder, page = _pills(out, USUAL, count, defective=count // 10), out / "r.html"
        measure(f"score, {count}", ["score", model, folder], partial(score, model, folder))
        measure(f"evaluate, {count}", ["evaluate", model, folder], partial(oddspot_bench.evaluate, model, folder))
    rows.append(
        [f"evaluate with a report, {count}", *_cells(timed(*CLI, "evaluate", model, folder, "--report", page)), ""]
    )

    small = out / "int8.onnx"
    to_int8 = partial(oddspot_export.export, model, small, precision="int8", images=good)
    measure("export to INT8, 200", ["export", model, "-o", small, "--precision", "int8", "--images", good], to_int8)
    measure(
        "export to IR", ["export", model, "-o", out / "m.xml"], partial(oddspot_export.export, model, out / "m.xml")
    )
    measure("threshold", ["threshold", model, 0.3], partial(oddspot_export.set_threshold, model, 0.3))
    measure("info", ["info", model], partial(oddspot.read_info, model))
    measure("verify", ["verify", model], partial(oddspot_export.verify, model))
    measure("zoo list", ["zoo", "list"], oddspot_zoo.list_entries)
    measure(
        "zoo publish",
        ["zoo", "publish", model, "--to", out / "zoo"],
        partial(oddspot_zoo.publish, [model], out / "zoo"),
    )

    archive, rates = _pills(out, USUAL, 2000), []
    for engine in ("onnxruntime", "openvino"):
        one, every = (
            2000 / timed(*CLI, "score", model, archive, "--engine", engine, "--workers", n)[0] for n in (1, cores())
        )
        rates.append([engine, round(one), round(every), f"{every / one:.2f}"])
    return [
        Table("scale", ["Command and images", "Command, s", "Peak MB", "Python call, s"], rows),
        Table("archive", ["Engine", "Images a second, 1 core", f"{cores()} cores", "Ratio"], rates),
    ]


def _cells(figures: tuple[float, float]) -> tuple[str, int]:
    return f"{figures[0]:.2f}", round(figures[1])


def _pills(root: Path, size: tuple[int, int], count: int, defective: int = 0) -> Path:
    """A folder of `count` JPEG files in `good` and `speck`."""
    folder = root / f"{size[0]}x{size[1]}-{count}"

    def draw(number: int) -> None:
        kind = "speck" if number < defective else "good"
        original = root / "drawn" / f"{size[0]}-{kind}-{number % DISTINCT}.jpg"
        if not original.exists():
            Image.fromarray(pill(np.random.default_rng(number), kind, 128)[0]).resize(size).save(original, quality=92)
        (folder / kind).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, folder / kind / f"{number:05}.jpg")

    (root / "drawn").mkdir(parents=True, exist_ok=True)
    deque(parallel_map(draw, range(count)), 0)
    return folder
