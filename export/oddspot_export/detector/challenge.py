"""Find out what a finished detector sees, as a food line runs test pieces through its metal detector."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Challenge
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.calibration import FALSE_REJECT_RATE
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.rig import MAX_FRAMES, Piece, Rig, Round
from oddspot_export.errors import TrainingError
from oddspot_export.preprocess.plan import Plan
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import evenly

STAGE = "Challenging with drawn spots"
HELD_SHARE = 12  # one frame in this many, since each is lost to training
FEW_IMAGES = 20  # under this, their number is the likeliest cause of blindness
PROBES, TRIALS = 3, 10  # spots of one size in a round: to find the size, and to prove it
MISSES = 1  # in a round of trials: nine in ten are caught
STEP = 1.3  # from one size of spot to the next
LARGEST = 1 / 3  # of a window's shorter side


STRONG, AT_EDGE, FAINT = Piece(0.5, False), Piece(0.5, True), Piece(0.15, False)
# Gross damage: a kind of spot, its size as a share of a window's shorter side, and the least share of such spots that a
# working detector catches. The first is black or white.
GROSS = (Piece(1.0, False), 1 / 2, 0.5), (STRONG, LARGEST, 0.1)


def set_aside(distances: Array) -> list[int]:
    """Which good frames to keep for the challenge: usual ones, so that they pass until they are damaged."""
    count = min(MAX_FRAMES, max(1, len(distances) // HELD_SHARE))
    second_and_third_fifth = np.argsort(distances)[len(distances) // 5 : max(1, len(distances) * 3 // 5)]
    return evenly(sorted(second_and_third_fifth.tolist()), count)


def challenge(candidate: Candidate, progress: Progress = silent, asked: int | None = None) -> Candidate:
    """Damage the `unseen` frames, and record the smallest spots that are rejected. A blind detector is an error.

    Spots of the `asked` size are sure to be tried, unless smaller ones are caught.
    """
    progress(STAGE, 0, 1)
    blueprint, rig = candidate.blueprint, Rig(candidate)
    if not rig.frames:
        raise TrainingError(
            f"the model rejects good frames that it has not seen, such as {candidate.unseen[0]}, so nothing was "
            "written. The other images show too little of how good parts vary: add images of more parts"
        )
    sizes = sorted({*spot_sizes(blueprint.plan), *([asked] if asked else [])})
    smallest = _smallest_caught(rig, sizes, sizes.index(asked or sizes[-1]))
    if smallest[STRONG] is None:
        _refuse_if_blind(rig, blueprint)
    found = Challenge(smallest[STRONG], smallest[AT_EDGE], smallest[FAINT], sizes[-1], len(rig.frames), rig.threshold)
    progress(STAGE, 1, 1)
    return replace(candidate, blueprint=replace(blueprint, challenge=found), unseen=())


def _smallest_caught(rig: Rig, sizes: Sequence[int], latest_start: int) -> dict[Piece, int | None]:
    searches = {piece: _search(sizes, latest_start) for piece in (STRONG, AT_EDGE, FAINT)}
    asked = {piece: next(search) for piece, search in searches.items()}
    found = {}
    while asked:  # side by side, so that one run of a tiled detector serves all three
        for piece, caught in rig.catches(asked).items():
            try:
                asked[piece] = searches[piece].send(caught)
            except StopIteration as end:
                found[piece] = end.value
                del asked[piece]
    return found


def spot_sizes(plan: Plan) -> list[int]:
    """Diameters in the frame's pixels, from one of the network's pixels upward."""
    smallest = max(1.0, min(each.windows[0].width / each.view[1] for each in plan.apart))
    largest = max(smallest, LARGEST * _shorter_side(plan))
    count = 1 + math.ceil(math.log(largest / smallest, STEP))
    return sorted({round(size) for size in np.geomspace(smallest, largest, count).tolist()})


def _shorter_side(plan: Plan) -> int:
    return min(min(each.windows[0].width, each.windows[0].height) for each in plan.apart)


def _search(sizes: Sequence[int], latest_start: int) -> Generator[Round, int, int | None]:
    """Yields rounds and is sent how many of each were caught. Returns the smallest size with 9 in 10 caught.

    Bisection stops at a size that had a lucky round as readily as at a sound one, so it only says where to start.
    """
    low, high = 0, latest_start
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if (yield Round(sizes[middle], PROBES)) == PROBES else (middle + 1, high)
    for size in sizes[low:]:
        missed = TRIALS - (yield Round(size, TRIALS))
        # Of several sizes tried, one is likely to pass a single round by luck.
        if missed <= MISSES and missed + TRIALS - (yield Round(size, TRIALS)) <= 2 * MISSES:
            return size
    return None


def _refuse_if_blind(rig: Rig, blueprint: Blueprint) -> None:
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
