"""Whether the challenge's figures hold on other frames and spots, and what it costs. Run it on an idle machine."""

import time
from pathlib import Path
from typing import cast

import numpy as np

import oddspot
from oddspot.metadata import Challenge
from oddspot_export.dataset import all_images
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.challenge import AT_EDGE, FAINT, STAGE, STRONG
from oddspot_export.detector.rig import Piece
from oddspot_export.detector.spots import Placer, drawn
from oddspot_export.preprocess.cutter import Cutter
from oddspot_zoo.training.train import train
from studies.bench import Bench
from studies.tables import Table

SPOTS = 50


def run(bench: Bench) -> list[Table]:
    rows, model, clock = [], bench.work / "challenged.onnx", {}

    def progress(stage: str, done: int, total: int) -> None:
        clock[stage, done] = time.perf_counter()

    for product in bench.products:
        start = time.perf_counter()
        found = cast(Challenge, train(product / "train", model, progress=progress).info.challenge)
        seconds, own = time.perf_counter() - start, clock[STAGE, 1] - clock[STAGE, 0]
        sizes = {STRONG: found.spot, AT_EDGE: found.edge_spot, FAINT: found.faint_spot}
        cells = [
            f"{size}: {_caught(model, product, piece, size):.0%}" if size else "none" for piece, size in sizes.items()
        ]
        rows.append([product.name, *cells, f"{seconds:.1f}", f"{own / (seconds - own):.0%}"])
    return [Table("challenge", ["Product", "Spots", "At the edge", "Faint", "Training s", "The challenge adds"], rows)]


def _caught(model: Path, product: Path, piece: Piece, size: int) -> float:
    """On the good test images that pass undamaged."""
    detector, rng = oddspot.load(model), np.random.default_rng(1)
    cutter = Cutter(Blueprint.from_info(detector.info).plan)
    frames = [np.array(shot.pixels(cutter.plan.frame)) for shot in all_images(product / "test/good")]
    frames = [frame for frame in frames if not detector.score(frame).is_anomalous]
    caught = 0
    for number in range(SPOTS):
        frame = frames[number % len(frames)]
        with drawn(frame, [Placer(cutter.plan, cutter(frame).placement).place(size, *piece, rng)], cutter.plan.levels):
            caught += detector.score(frame).is_anomalous
    return caught / SPOTS
