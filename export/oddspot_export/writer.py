"""Write a detector, but only once every installed engine has reproduced its source from the very bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from oddspot.detector import Detector
from oddspot.engines import installed_engines, open_engine
from oddspot.errors import ModelError
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE, ModelInfo, SelfTest
from oddspot.modelfile import ModelFile
from oddspot.result import Result
from oddspot.selftest import fingerprint, probe
from oddspot_export.assemble import Blueprint, assemble
from oddspot_export.containers import contain, save, seal
from oddspot_export.errors import ExportError
from oddspot_export.network import Network
from oddspot_export.parity import TOLERANCE, Difference, enforce, exercise, largest
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.survey import spread_over

GATE_VIEWS = 4  # good ones; each also gets a blemished copy


@dataclass(frozen=True)
class Written:
    """A file that passed the gate."""

    path: Path
    parity: tuple[Difference, ...]
    info: ModelInfo | None = None
    """None for a plain conversion, which is no detector."""
    notes: tuple[str, ...] = ()


def build(blueprint: Blueprint, network: onnx.ModelProto, path: Path, tolerance: float = TOLERANCE) -> ModelFile:
    """A finished file, in memory, with its self-test recorded."""
    file = contain(assemble(blueprint, network), path)
    outputs = open_engine(installed_engines(file)[0], file).run({"image": probe(blueprint.plan.frame)[None]})
    values = fingerprint(outputs).astype(float)
    if not np.isfinite(values).all():
        raise ExportError("the model gives NaN on the self-test's probe, so nothing was written")
    return seal(file, replace(blueprint.to_info(), self_test=SelfTest(tuple(values.round(6).tolist()), tolerance)))


def results_by_engine(file: ModelFile, frames: Sequence[Array]) -> dict[str, list[Result]]:
    results = {}
    for engine in installed_engines(file):
        try:
            detector = Detector(file, engine)
        except ModelError as error:
            raise ExportError(f"the parity gate failed, so nothing was written: {error}") from error
        results[engine] = [detector.score(frame) for frame in frames]
    return results


def write_detector(blueprint: Blueprint, network: Network, path: Path, good: Sequence[Path] = ()) -> Written:
    """Assemble, check on some `good` images (the probe if there are none) and their blemished copies, and write."""
    plan, calibration = blueprint.plan, blueprint.calibration
    cutter, count = Cutter(plan), max(1, GATE_VIEWS // len(plan.windows))
    sound = [cutter.frame(good[index]) for index in spread_over(len(good), count)] or [probe(plan.frame)] * count
    frames = list(exercise(sound))
    scores, maps = [], []
    for tensors in map(cutter, frames):
        distances, cells = zip(*(network.run(view[None]) for view in tensors["views"]), strict=True)
        scores.append(MAX_SCORE if blueprint.guards.tripped(tensors) else float(calibration.score(np.max(distances))))
        maps.append(calibration.heatmap(cells[0]))

    file = build(blueprint, network.model, path)
    differences = []
    source = network.framework if plan.is_plain else None
    for engine, results in results_by_engine(file, frames).items():
        # A score that sits on the threshold to within rounding has no verdict to keep.
        flips = sum(
            result.is_anomalous != (score > calibration.threshold) and abs(score - calibration.threshold) > 1e-4
            for result, score in zip(results, scores, strict=True)
        )
        gap = largest([result.score for result in results], scores)
        differences += [
            Difference(engine, network.framework, "scores", gap, TOLERANCE, len(frames)),
            Difference(engine, network.framework, "verdicts", flips, 0, len(frames)),
        ]
        heatmaps = [result.cells for result in results]
        if source is None:  # stitching exists in the graph alone, so the engines are held to each other
            source, maps = engine, heatmaps
        else:
            gap = largest(heatmaps, [cells.reshape(heatmaps[0].shape) for cells in maps])
            differences.append(Difference(engine, source, "heatmaps", gap, TOLERANCE, len(frames)))
    parity = enforce(differences)
    save(file)
    return Written(path, parity, ModelInfo.of(file))
