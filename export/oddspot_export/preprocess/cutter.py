"""Run the preprocessing alone, for training, calibration and preview."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from oddspot.archive import cores
from oddspot.drift import Glance
from oddspot.frames import Array, FrameSpec
from oddspot_export.graph.builder import Graph, start
from oddspot_export.preprocess.cut import cut
from oddspot_export.preprocess.lines import LINES
from oddspot_export.preprocess.plan import Placement, Plan
from oddspot_export.shots import Shot

WORKING_BYTES = 800 << 20  # for all frames in work at once: with the samples, that keeps training under 2 GB
COPIES_HELD = 3  # decoding and cutting each hold their pixels about this many times over
VIEW_PIXEL_BYTES = 12  # three float32 channels
MARKED_ROWS = 256  # of a frame: enough to tell it from any other, and quick on a large one
MAX_POOLED_BYTES = 64 << 20  # of a frame's views: an engine's pool would hold larger ones several times over


@dataclass(frozen=True)
class Readings:
    """What the guards and the watch go by. `Lines` and `CutTensors` say what each measures."""

    contrast: Array
    ground: float
    glance: Glance
    mark: int
    """A checksum of the frame's pixels, by which it is known again."""
    presence: float | None = None
    """None with a single window, where the network itself sees an empty belt."""
    stray: float | None = None
    """In cells of the silhouette. None unless the part is followed."""
    amount: float | None = None
    """None unless loose parts are counted."""


@dataclass(frozen=True)
class Cut:
    """What preprocessing makes of one frame."""

    stacks: tuple[Array, ...]
    """For each network, its views: [windows, 3, height, width]."""
    readings: Readings
    placement: Placement | None

    @property
    def views(self) -> Array:
        """Those of a plan with one network."""
        (views,) = self.stacks
        return views


class Cutter:
    def __init__(self, plan: Plan) -> None:
        graph = Graph()
        tensors, count = cut(graph, plan), len(plan.windows)
        stacks = {
            f"views_{number}": (views, [len(each.windows), 3, *each.view])
            for number, (views, each) in enumerate(zip(tensors.views, plan.apart, strict=True))
        }
        outputs = stacks | tensors.glance
        outputs["contrast"] = tensors.lines.contrast, [count, LINES]
        outputs["ground"] = tensors.lines.ground, []
        if count > 1:
            outputs["presence"] = tensors.lines.presence, []
        if tensors.amount:
            outputs["amount"] = tensors.amount, [1, 1]
        if tensors.located:
            outputs["stray"] = graph.ReduceSum(tensors.stray, keepdims=0), []
            outputs["centre"] = tensors.located.centre, [1, 2]
            outputs["axes"] = tensors.located.axes, [2, 2]
        self.plan, self._stacks = plan, list(stacks)
        self._engine = start(graph.model(**outputs), pooled=plan.view_pixels * VIEW_PIXEL_BYTES < MAX_POOLED_BYTES)

    def __call__(self, pixels: Array) -> Cut:
        outputs = self._engine.run({"image": pixels[None]})
        numbers = {name: outputs[name].item() for name in ("ground", "presence", "stray", "amount") if name in outputs}
        # Copies, since these outlive the views, and an engine's own arrays would keep all of its memory alive.
        placement = Placement(outputs["centre"].copy(), outputs["axes"].copy()) if self.plan.pose else None
        readings = Readings(outputs["contrast"].copy(), glance=Glance.of(outputs), mark=mark_of(pixels), **numbers)
        return Cut(tuple(outputs[name] for name in self._stacks), readings, placement)

    def read(self, shot: Shot) -> Cut:
        return self(shot.pixels(self.plan.frame))


def mark_of(pixels: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(pixels[:: 1 + len(pixels) // MARKED_ROWS]).data)


def workers_for(frame: FrameSpec, view_pixels: int = 0) -> int:
    """How many frames may be in work at once: one a core, as far as memory allows."""
    frame_bytes = math.prod(frame.shape) * np.dtype(frame.dtype).itemsize
    return max(1, min(cores(), WORKING_BYTES // (COPIES_HELD * (frame_bytes + view_pixels * VIEW_PIXEL_BYTES))))
