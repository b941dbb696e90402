"""The challenge's test rig: draws rounds of spots on good frames, and counts those that a detector rejects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oddspot.archive import cores, parallel_map
from oddspot.frames import Array
from oddspot_export.detector.assemble import WINDOW_SCORES
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.spots import Placer, Spot, drawn
from oddspot_export.graph.builder import describe, start
from oddspot_export.preprocess.cutter import Cutter, workers_for

MAX_FRAMES = 8  # more add little variety, and each is lost to training
MAX_FRAME_BYTES = 128 << 20  # of the workers' copies together
ENOUGH_VIEWS = 24  # different grounds to draw on: one tiled frame gives them all, and takes fewer runs
RETRIES = 5  # among many tiles, another place usually fits into a run that is planned already


class Piece(NamedTuple):
    """A kind of spot. Its contrast is a share of the range of levels."""

    contrast: float
    at_edge: bool


class Round(NamedTuple):
    size: int
    spots: int


class _Ground(NamedTuple):
    """A good frame."""

    pixels: Array
    placer: Placer


@dataclass(frozen=True)
class _Run:
    """Spots that share no window, so that one scoring judges each on its own."""

    frame: int
    spots: list[tuple[Piece, Spot]] = field(default_factory=list)
    taken: set[int] = field(default_factory=set)


class Rig:
    """The detector's whole graph, with each window's score laid open, and the frames that it passes undamaged."""

    def __init__(self, candidate: Candidate) -> None:
        self.plan = plan = candidate.blueprint.plan
        self.threshold = candidate.blueprint.calibration.threshold
        self._workers = workers_for(plan.frame, plan.view_pixels)
        detector = candidate.graph
        detector.graph.output.append(describe(WINDOW_SCORES, [len(plan.windows)]))
        self._engine = start(detector, cores() // self._workers)
        self._rng = np.random.default_rng(0)
        self._canvases: dict[tuple[int, int], Array] = {}  # each worker draws on its own copy of each frame

        room = MAX_FRAME_BYTES // (self._workers * math.prod(plan.frame.shape))
        wanted = max(1, min(MAX_FRAMES, room, ENOUGH_VIEWS // len(plan.windows)))
        cutter = Cutter(plan) if plan.pose else None
        self.frames: list[_Ground] = []
        for shot in candidate.unseen:
            pixels = shot.pixels(plan.frame)
            if not self._rejected(pixels).any():
                self.frames.append(_Ground(pixels, Placer(plan, cutter(pixels).placement if cutter else None)))
            if len(self.frames) == wanted:
                break

    def catches(self, rounds: Mapping[Piece, Round]) -> dict[Piece, int]:
        """How many spots of each round are rejected."""
        runs, workers = self._plan_runs(rounds), self._workers
        shares = parallel_map(lambda worker: self._caught(worker, runs[worker::workers]), range(workers), workers)
        caught = [piece for share in shares for piece in share]
        return {piece: caught.count(piece) for piece in rounds}

    def _plan_runs(self, rounds: Mapping[Piece, Round]) -> list[_Run]:
        runs: list[_Run] = []
        for piece, (size, spots) in rounds.items():
            for frame in self._rng.integers(len(self.frames), size=spots).tolist():
                for _ in range(RETRIES if len(self.plan.windows) > ENOUGH_VIEWS else 1):
                    spot = self.frames[frame].placer.place(size, *piece, self._rng)
                    run = next((run for run in runs if run.frame == frame and not run.taken & spot.windows), None)
                    if run or not runs:
                        break
                if run is None:
                    runs.append(run := _Run(frame))
                run.spots.append((piece, spot))
                run.taken.update(spot.windows)
        return runs

    def _caught(self, worker: int, runs: Sequence[_Run]) -> list[Piece]:
        caught = []
        for run in runs:
            if (worker, run.frame) not in self._canvases:
                self._canvases[worker, run.frame] = self.frames[run.frame].pixels.copy()
            canvas = self._canvases[worker, run.frame]
            with drawn(canvas, (spot for _, spot in run.spots), self.plan.levels):
                rejected = self._rejected(canvas)
            caught += [piece for piece, spot in run.spots if rejected[list(spot.windows)].any()]
        return caught

    def _rejected(self, frame: Array) -> Array:
        return np.asarray(self._engine.run({"image": frame[None]})[WINDOW_SCORES] > self.threshold)
