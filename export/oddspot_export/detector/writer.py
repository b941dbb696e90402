"""Write a detector, but only once every installed engine has reproduced its source from the very bytes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oddspot.detector import Detector
from oddspot.engines import installed_engines, open_engine
from oddspot.errors import ModelError
from oddspot.frames import Array
from oddspot.metadata import MAX_SCORE, ModelInfo, SelfTest
from oddspot.modelfile import ModelFile
from oddspot.result import Result
from oddspot.selftest import fingerprint, probe
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.challenge import challenge
from oddspot_export.detector.containers import contain, replacement_notes, save, seal
from oddspot_export.detector.network import Network
from oddspot_export.detector.parity import TOLERANCE, Difference, enforce, exercise, largest
from oddspot_export.errors import ExportError
from oddspot_export.preprocess.cutter import Cut, Cutter
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import evenly

GATE_VIEWS = 4  # good ones; each also gets a blemished copy
GATE_BYTES = 128 << 20  # of those frames together
ON_THRESHOLD = 1e-4  # a score this near to it is there to within rounding, and has no verdict to keep
STAGE = "Checking on each engine"


@dataclass(frozen=True)
class Written:
    """A file that passed the gate."""

    path: Path
    parity: tuple[Difference, ...]
    info: ModelInfo | None = None
    """None for a plain conversion, which is no detector."""
    notes: tuple[str, ...] = ()


def build(candidate: Candidate, path: Path, tolerance: float = TOLERANCE) -> ModelFile:
    """A finished file, in memory, with its self-test recorded."""
    blueprint, file = candidate.blueprint, contain(candidate.graph, path)
    outputs = open_engine(installed_engines(file)[0], file).run({"image": probe(blueprint.plan.frame)[None]})
    values = fingerprint(outputs).astype(float)
    if not np.isfinite(values).all():
        raise ExportError("the model gives NaN on the self-test's probe, so nothing was written")
    return seal(file, replace(blueprint.to_info(), self_test=SelfTest(tuple(values.round(6).tolist()), tolerance)))


def results_by_engine(file: ModelFile, frames: Sequence[Array]) -> dict[str, list[Result]]:
    def results(engine: str) -> list[Result]:
        try:
            detector = Detector(file, engine)
        except ModelError as error:
            raise ExportError(f"the parity gate failed, so nothing was written: {error}") from error
        # Copies, since an engine's own arrays keep all of its memory alive.
        return [copy.deepcopy(detector.score(frame)) for frame in frames]

    return {engine: results(engine) for engine in installed_engines(file)}


def write_detector(candidate: Candidate, path: Path, progress: Progress = silent) -> Written:
    """Challenge it if that is still to do, check it on each engine, and write it."""
    if candidate.unseen:
        candidate = challenge(candidate, progress)
    progress(STAGE, 0, 1)
    blueprint, framework = candidate.blueprint, candidate.networks[0].framework
    frames = _gate_frames(candidate)
    expected = _by_source(blueprint, candidate.networks, frames)
    file = build(candidate, path)
    parity = enforce(_differences(blueprint, framework, expected, results_by_engine(file, frames)))
    notes = candidate.notes + replacement_notes(path)
    save(file)
    progress(STAGE, 1, 1)
    return Written(path, parity, ModelInfo.of(file), notes)


def _gate_frames(candidate: Candidate) -> list[Array]:
    """Some good frames and their blemished copies."""
    plan = candidate.blueprint.plan
    count = max(1, min(GATE_VIEWS // len(plan.windows), GATE_BYTES // math.prod(plan.frame.shape)))
    sound = [shot.pixels(plan.frame) for shot in evenly(candidate.good, count)] or [probe(plan.frame)] * count
    return list(exercise(sound))


def _by_source(blueprint: Blueprint, networks: Sequence[Network], frames: Sequence[Array]) -> list[tuple[float, Array]]:
    """Each frame's score and its first window's heatmap, as the network's own framework computes them."""
    cutter, calibration = Cutter(blueprint.plan), blueprint.calibration

    def expected(cut: Cut) -> tuple[float, Array]:
        pairs = zip(networks, cut.stacks, strict=True)
        distances, cells = zip(*(network.run(view[None]) for network, views in pairs for view in views), strict=True)
        score = MAX_SCORE if blueprint.guards.tripped(cut.readings) else float(calibration.score(np.max(distances)))
        return score, calibration.heatmap(cells[0])

    return [expected(cutter(frame)) for frame in frames]


def _differences(
    blueprint: Blueprint, framework: str, expected: Sequence[tuple[float, Array]], actual: Mapping[str, list[Result]]
) -> list[Difference]:
    scores, maps = [score for score, _ in expected], [cells for _, cells in expected]
    threshold, differences = blueprint.calibration.threshold, []
    source = framework if blueprint.plan.is_plain else None
    for engine, results in actual.items():
        flips = sum(
            result.is_anomalous != (score > threshold) and abs(score - threshold) > ON_THRESHOLD
            for result, score in zip(results, scores, strict=True)
        )
        gap = largest([result.score for result in results], scores)
        differences += [
            Difference(engine, framework, "scores", gap, TOLERANCE, len(scores)),
            Difference(engine, framework, "verdicts", flips, 0, len(scores)),
        ]
        heatmaps = [result.cells for result in results]
        if source is None:  # stitching exists in the graph alone, so the engines are held to each other
            source, maps = engine, heatmaps
        else:
            gap = largest(heatmaps, [cells.reshape(heatmaps[0].shape) for cells in maps])
            differences.append(Difference(engine, source, "heatmaps", gap, TOLERANCE, len(scores)))
    return differences
