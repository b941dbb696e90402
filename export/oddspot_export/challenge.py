"""Find out what a finished detector sees, as a food line runs test pieces through its metal detector."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from oddspot.archive import cores, parallel_map
from oddspot.frames import Array
from oddspot.metadata import Challenge
from oddspot_export.assemble import WINDOW_SCORES, Blueprint
from oddspot_export.calibration import FALSE_REJECT_RATE
from oddspot_export.errors import TrainingError
from oddspot_export.graph import describe, start
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import spread_over
from oddspot_export.spots import Placer, Spot, drawn

STAGE = "Challenging with drawn spots"
MAX_FRAMES, MAX_FRAME_BYTES = 8, 128 << 20
ENOUGH_VIEWS = 24  # different grounds to draw on: one tiled frame gives them all, and takes fewer runs
HELD_SHARE = 12  # one frame in this many, since each is lost to training
FEW_IMAGES = 20
PROBES, TRIALS = 3, 10  # spots of one size in a round: to find the size, and to prove it
RETRIES = 5
STEP = 1.3  # from one size of spot to the next
LARGEST = 1 / 3  # of a window's shorter side


class Piece(NamedTuple):
    """A kind of spot. Its contrast is a share of the range of levels."""

    contrast: float
    at_edge: bool


class Round(NamedTuple):
    size: int
    spots: int


STRONG, AT_EDGE, FAINT = Piece(0.5, False), Piece(0.5, True), Piece(0.15, False)
# Gross damage: a kind of spot, its size as a share of a window's shorter side, and the least share of such spots that a
# working detector catches. The first is black or white.
GROSS = (Piece(1.0, False), 1 / 2, 0.5), (STRONG, LARGEST, 0.1)


def set_aside(distances: Array) -> list[int]:
    """Which good frames to keep for the challenge: usual ones, so that they pass until they are damaged."""
    count = min(MAX_FRAMES, max(1, len(distances) // HELD_SHARE))
    usual = np.sort(np.argsort(distances)[len(distances) // 5 : max(1, len(distances) * 3 // 5)])
    return [int(usual[index]) for index in spread_over(len(usual), count)]


def challenge(blueprint: Blueprint, detector: onnx.ModelProto, good: Sequence[Path]) -> Challenge:
    """Damage `good` frames, which the detector has never seen, and find the smallest spots that it rejects."""
    rig = _Rig(blueprint, detector, good)
    if not rig.frames:
        raise TrainingError(
            f"the model rejects good frames that it has not seen, such as {good[0]}, so nothing was written. "
            "The other images show too little of how good parts vary: add images of more parts"
        )
    sizes = spot_sizes(blueprint.plan)
    searches = {piece: _search(sizes) for piece in (STRONG, AT_EDGE, FAINT)}
    asked = {piece: next(search) for piece, search in searches.items()}
    found: dict[Piece, int | None] = {}
    while asked:  # side by side, so that one run of a tiled detector serves all three
        for piece, caught in rig.catches(asked).items():
            try:
                asked[piece] = searches[piece].send(caught)
            except StopIteration as end:
                found[piece] = end.value
                del asked[piece]
    if found[STRONG] is None:
        _refuse_if_blind(rig, blueprint)
    threshold = blueprint.calibration.threshold
    return Challenge(found[STRONG], found[AT_EDGE], found[FAINT], sizes[-1], len(rig.frames), threshold)


def spot_sizes(plan: Plan) -> list[int]:
    """Diameters in the frame's pixels, from one of the network's pixels upward."""
    smallest = max(1.0, plan.windows[0].width / plan.view[1])
    largest = max(smallest, LARGEST * _shorter_side(plan))
    count = 1 + math.ceil(math.log(largest / smallest, STEP))
    return sorted({round(size) for size in np.geomspace(smallest, largest, count).tolist()})


def _shorter_side(plan: Plan) -> int:
    return min(plan.windows[0].width, plan.windows[0].height)


def _search(sizes: Sequence[int]) -> Generator[Round, int, int | None]:
    """Yields rounds and is sent how many of each were caught. Returns the smallest size with 9 in 10 caught.

    Bisection stops at a size that had a lucky round as readily as at a sound one, so it only says where to start.
    """
    low, high = 0, len(sizes) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if (yield Round(sizes[middle], PROBES)) == PROBES else (middle + 1, high)
    for size in sizes[low:]:
        missed = TRIALS - (yield Round(size, TRIALS))
        # Of several sizes tried, one is likely to pass a single round by luck.
        if missed <= 1 and missed + TRIALS - (yield Round(size, TRIALS)) <= 2:
            return size
    return None


@dataclass(frozen=True)
class _Run:
    """Spots that share no window, so that one scoring judges each on its own."""

    frame: int
    spots: list[tuple[Piece, Spot]]
    taken: set[int]


class _Rig:
    """The detector's whole graph, with each window's score laid open, and the frames that it passes undamaged."""

    def __init__(self, blueprint: Blueprint, detector: onnx.ModelProto, good: Sequence[Path]) -> None:
        cutter = Cutter(blueprint.plan)
        self.plan, self.threshold, self.workers = blueprint.plan, blueprint.calibration.threshold, cutter.workers
        opened = onnx.ModelProto()
        opened.CopyFrom(detector)
        opened.graph.output.append(describe(WINDOW_SCORES, [len(self.plan.windows)]))
        self.engine = start(opened, cores() // self.workers)
        self.rng = np.random.default_rng(0)
        room = MAX_FRAME_BYTES // (self.workers * math.prod(self.plan.frame.shape))
        count = min(MAX_FRAMES, room, ENOUGH_VIEWS // len(self.plan.windows))
        self.canvases: dict[tuple[int, int], Array] = {}  # each worker draws on its own copy of each frame
        self.frames: list[tuple[Array, Placer]] = []
        for path in good:
            frame = cutter.frame(path)
            if not self._rejected(frame).any():
                self.frames.append((frame, Placer(self.plan, cutter(frame) if self.plan.pose else {})))
            if len(self.frames) >= max(1, count):
                break

    def catches(self, rounds: dict[Piece, Round]) -> dict[Piece, int]:
        """How many spots of each round are rejected."""
        runs: list[_Run] = []
        for piece, (size, spots) in rounds.items():
            for frame in self.rng.integers(len(self.frames), size=spots).tolist():
                # Among many tiles, another place usually fits into a run that is planned already.
                for _ in range(RETRIES if len(self.plan.windows) > ENOUGH_VIEWS else 1):
                    spot = self.frames[frame][1].place(size, *piece, self.rng)
                    run = next((run for run in runs if run.frame == frame and not run.taken & spot.windows), None)
                    if run or not runs:
                        break
                if run is None:
                    runs.append(run := _Run(frame, [], set()))
                run.spots.append((piece, spot))
                run.taken.update(spot.windows)
        caught = dict.fromkeys(rounds, 0)
        shares = [runs[first :: self.workers] for first in range(self.workers)]
        for pieces in parallel_map(
            lambda worker: self._score(worker, shares[worker]), range(len(shares)), self.workers
        ):
            for piece in pieces:
                caught[piece] += 1
        return caught

    def _score(self, worker: int, runs: Sequence[_Run]) -> list[Piece]:
        caught = []
        for run in runs:
            if (worker, run.frame) not in self.canvases:
                self.canvases[worker, run.frame] = self.frames[run.frame][0].copy()
            frame = self.canvases[worker, run.frame]
            with drawn(frame, (spot for _, spot in run.spots), self.plan.levels):
                rejected = self._rejected(frame)
            caught += [piece for piece, spot in run.spots if rejected[list(spot.windows)].any()]
        return caught

    def _rejected(self, frame: Array) -> Array:
        return np.asarray(self.engine.run({"image": frame[None]})[WINDOW_SCORES] > self.threshold)


def _refuse_if_blind(rig: _Rig, blueprint: Blueprint) -> None:
    for piece, share, least in GROSS:
        gross = Round(round(share * _shorter_side(blueprint.plan)), 2 * TRIALS)
        if (caught := rig.catches({piece: gross})[piece]) < least * gross.spots:
            raise TrainingError(
                f"the model is blind, so nothing was written: it caught {caught} of {gross.spots} drawn spots of "
                f"{gross.size} pixels. {_likely_cause(blueprint)}"
            )


def _likely_cause(blueprint: Blueprint) -> str:
    calibration = blueprint.calibration
    rate = calibration.false_reject_rate
    if rate is not None and rate < FALSE_REJECT_RATE and calibration.caveats():
        return f"{len(calibration.held_out)} images cannot support so strict a false-reject rate: add more, or relax it"
    if len(calibration.held_out) < FEW_IMAGES:
        return "There are too few good images for a product that varies this much: add images of more parts"
    if blueprint.recipe == "foreign":
        return "The model may take another --scale, or be for another product"
    other = "" if blueprint.recipe == "fast" else ", or try the fast recipe"
    return (
        "The good images probably differ from each other as much as damage does. Take out defective ones and other "
        f"products, add more images, or keep to the part with --locate, regions or a mask{other}"
    )
