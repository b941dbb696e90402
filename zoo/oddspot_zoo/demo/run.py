"""The whole main job on drawn pills."""

import time
from dataclasses import dataclass
from pathlib import Path

import oddspot
from oddspot.folders import StrPath, find_images
from oddspot.frames import decode
from oddspot_export.pictures import GREEN, RED, overlay, save_png, sheet
from oddspot_export.progress import Progress, silent
from oddspot_zoo.demo.drawn import draw_product
from oddspot_zoo.training.train import Trained, train

_MARKER = ".oddspot-demo"


@dataclass(frozen=True)
class Demo:
    trained: Trained
    training_s: float
    results: dict[Path, oddspot.Result]
    frame_ms: float
    picture: Path


def demo(folder: StrPath = "oddspot-demo", progress: Progress = silent) -> Demo:
    """Draw good and damaged pills into `folder`, train on good ones, score the rest and draw the result."""
    folder = Path(folder)
    _claim(folder)
    progress("Drawing pills", 0, 1)
    draw_product("pill", folder)
    progress("Drawing pills", 1, 1)
    start = time.perf_counter()
    trained = train(folder / "train", folder / "pill.onnx", licence="Apache-2.0", progress=progress)
    training_s = time.perf_counter() - start

    detector = oddspot.load(trained.path)
    frames = {path: decode(path) for path in find_images(folder / "test")}
    start = time.perf_counter()
    results = {path: detector.score(frame) for path, frame in frames.items()}
    frame_ms = 1e3 * (time.perf_counter() - start) / len(frames)
    tiles = []
    for path in sorted(results, key=lambda path: (path.name, path.parent.name != "good", path))[:15]:
        result = results[path]
        verdict, colour = ("REJECT", RED) if result.is_anomalous else ("pass", GREEN)
        tiles.append((overlay(frames[path], result), f"{path.parent.name}: {verdict} {result.score:.2f}", colour))
    save_png(sheet(tiles, 5), folder / "result.png")
    return Demo(trained, training_s, results, frame_ms, folder / "result.png")


def _claim(folder: Path) -> None:
    """The demo's names are those of a real data set, so it never writes among someone's files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER).exists():
            raise oddspot.OddspotError(f"{folder} already holds other files: give the demo a new or empty folder")
        (folder / _MARKER).touch()
    except OSError as error:
        raise oddspot.OddspotError(f"cannot use {folder} for the demo: {error.strerror}") from error
