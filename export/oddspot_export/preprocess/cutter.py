"""Run the preprocessing alone, for training, calibration and preview."""

import math
from dataclasses import dataclass

import numpy as np

from oddspot.archive import cores
from oddspot.frames import Array, FrameSpec
from oddspot_export.graph.builder import Graph, start
from oddspot_export.preprocess.cut import LINES, cut
from oddspot_export.preprocess.plan import Placement, Plan
from oddspot_export.shots import Shot

WORKING_BYTES = 800 << 20  # for all frames in work at once: with the samples, that keeps training under 2 GB
COPIES_HELD = 3  # decoding and cutting each hold their pixels about this many times over
VIEW_PIXEL_BYTES = 12  # three float32 channels


@dataclass(frozen=True)
class Readings:
    """What the guards go by. `CutTensors` says what each measures."""

    contrast: Array
    presence: float | None = None
    """None with a single window, where the network itself sees an empty belt."""
    stray: float | None = None
    """In cells of the silhouette. None unless the part is followed."""


@dataclass(frozen=True)
class Cut:
    """What preprocessing makes of one frame."""

    views: Array
    """[windows, 3, height, width]"""
    readings: Readings
    placement: Placement | None


class Cutter:
    def __init__(self, plan: Plan) -> None:
        graph = Graph()
        tensors = cut(graph, plan)
        count = len(plan.windows)
        outputs = {"views": (tensors.views, [count, 3, *plan.view]), "contrast": (tensors.contrast, [count, LINES])}
        if count > 1:
            outputs["presence"] = tensors.presence, []
        if tensors.located:
            outputs["stray"] = graph.ReduceSum(tensors.stray, keepdims=0), []
            outputs["centre"] = tensors.located.centre, [1, 2]
            outputs["axes"] = tensors.located.axes, [2, 2]
        self.plan = plan
        self._engine = start(graph.model(**outputs))

    def __call__(self, pixels: Array) -> Cut:
        outputs = self._engine.run({"image": pixels[None]})
        presence, stray = (outputs[name].item() if name in outputs else None for name in ("presence", "stray"))
        # Copies, since these outlive the views, and an engine's own arrays would keep all of its memory alive.
        placement = Placement(outputs["centre"].copy(), outputs["axes"].copy()) if self.plan.pose else None
        return Cut(outputs["views"], Readings(outputs["contrast"].copy(), presence, stray), placement)

    def read(self, shot: Shot) -> Cut:
        return self(shot.pixels(self.plan.frame))


def workers_for(frame: FrameSpec, view_pixels: int = 0) -> int:
    """How many frames may be in work at once: one a core, as far as memory allows."""
    frame_bytes = math.prod(frame.shape) * np.dtype(frame.dtype).itemsize
    return max(1, min(cores(), WORKING_BYTES // (COPIES_HELD * (frame_bytes + view_pixels * VIEW_PIXEL_BYTES))))
