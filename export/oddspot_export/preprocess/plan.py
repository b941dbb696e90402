"""Preprocessing with every number settled. It is stored in the model, so that the graph can be built again."""

import base64
import math
import zlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from oddspot.frames import Array, FrameSpec
from oddspot.metadata import Box, Region
from oddspot_export.preprocess.layout import Ring

MAX_EXCESS = 1.3  # how many times the asked area a view may have, where keeping its proportions needs more


class Pose(NamedTuple):
    """How to find the part, and the box round it, in frame pixels from its centre along its own axes."""

    contrast: float
    """How far a pixel is from the background's level to count as part."""
    turn: bool
    box: Box
    debris: float | None = None
    """How far from the belt's level a mark outside the box counts. With None, only one as strong as the part does."""


class Placement(NamedTuple):
    """Where a followed part lies in one frame."""

    centre: Array
    """[1, 2]: x, y."""
    axes: Array
    """[2, 2]: its long and short axis as rows."""


class Segment(NamedTuple):
    """A region on the canvas, and the windows that cover it."""

    name: str
    box: Box
    windows: tuple[int, ...]


class Tally(NamedTuple):
    """How to count loose parts."""

    contrast: float
    """Of a usual part against the belt."""
    area: float
    """Of one, in cells of the silhouette."""
    peak_weight: float
    """How much of the count goes by the parts' peaks, and not by their area."""


class Group(NamedTuple):
    """A run of windows that have a network of their own."""

    windows: int
    view: tuple[int, int]


@dataclass(frozen=True)
class Plan:
    """Windows are cut from the canvas (the frame, the unwrapped ring or the located part) and sized to `view`."""

    frame: FrameSpec
    view: tuple[int, int]
    levels: tuple[float, float]
    """The grey levels that become 0 and 1."""
    windows: tuple[Box, ...]
    segments: tuple[Segment, ...] = ()
    mask: str | None = None
    ring: Ring | None = None
    pose: Pose | None = None
    gamma: float = 1.0
    denoise: float = 0.0
    binarise: bool = False
    clip: bool = False
    every_pixel: bool = True
    """False in models of release 0.1.0, which skipped some. Their networks learnt those views, and must keep them."""
    tally: Tally | None = None
    groups: tuple[Group, ...] = ()
    """Empty if one network serves all windows. Otherwise `view` is that of the first group."""

    @property
    def apart(self) -> list[Plan]:
        """A plan for each network."""
        ends = accumulate(group.windows for group in self.groups)
        return [
            replace(self, windows=self.windows[end - count : end], view=view, segments=(), groups=())
            for (count, view), end in zip(self.groups, ends, strict=True)
        ] or [self]

    @property
    def views(self) -> str:
        """Their numbers and sizes, for people."""
        return ", ".join(f"{len(plan.windows)} x {plan.view[1]}x{plan.view[0]}" for plan in self.apart)

    @property
    def coarsest(self) -> Plan:
        """That of the network with the most of the frame's pixels to one of its own."""
        return max(self.apart, key=lambda plan: plan.windows[0].width / plan.view[1])

    @property
    def canvas(self) -> tuple[int, int]:
        return canvas_size(self.frame, self.ring, self.pose)

    @property
    def is_plain(self) -> bool:
        """Whether the one view is simply the whole frame."""
        whole = (Box(0, 0, self.frame.width, self.frame.height),)
        return self.windows == whole and not (self.ring or self.pose or self.mask)

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(Region(name, None if self.ring or self.pose else box) for name, box, _ in self.segments)

    @cached_property
    def ignored(self) -> Array | None:
        """True for each pixel of the frame that the mask covers."""
        if self.mask is None:
            return None
        height, width, _ = self.frame.shape
        packed = zlib.decompressobj().decompress(base64.b64decode(self.mask), height * width // 8 + 1)
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=height * width).reshape(height, width) > 0

    def in_frame(self, points: Array, placement: Placement | None) -> Array:
        """Where [n, 2] points of the canvas lie in the frame."""
        if self.ring:
            return self.ring.place(points[:, :1] / self.canvas[1], points[:, 1:] / self.canvas[0])
        if self.pose and placement:
            return np.asarray((points + self.pose.box[:2]) @ placement.axes + placement.centre)
        return points

    @property
    def view_pixels(self) -> int:
        """Of all of one frame's views."""
        return sum(len(plan.windows) * math.prod(plan.view) for plan in self.apart)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "frame"}

    @classmethod
    def from_json(cls, frame: FrameSpec, data: dict[str, Any]) -> Plan:
        ring, pose = data["ring"], data["pose"]
        typed: dict[str, Any] = {
            "view": tuple(data["view"]),
            "levels": tuple(data["levels"]),
            "windows": tuple(Box(*box) for box in data["windows"]),
            "segments": tuple(Segment(name, Box(*box), tuple(windows)) for name, box, windows in data["segments"]),
            "ring": ring and Ring(*ring),
            "pose": pose and Pose(pose[0], pose[1], Box(*pose[2]), *pose[3:]),
            "tally": data.get("tally") and Tally(*data["tally"]),
            "groups": tuple(Group(count, tuple(view)) for count, view in data.get("groups", ())),
        }
        return cls(frame=frame, **(data | typed))


def canvas_size(frame: FrameSpec, ring: Ring | None, pose: Pose | None) -> tuple[int, int]:
    """Height and width, at the frame's own scale."""
    if ring:
        return round(ring.outer - ring.inner), round(math.pi * (ring.inner + ring.outer))
    return (pose.box.height, pose.box.width) if pose else (frame.height, frame.width)


def pack_mask(ignored: Array) -> str:
    return base64.b64encode(zlib.compress(np.packbits(ignored).tobytes())).decode()


def fit_area(height: int, width: int, side: float, multiple: int = 1) -> tuple[int, int]:
    """A size of about `side` squared with these proportions, in steps of `multiple`."""
    scale = side / math.sqrt(height * width) / multiple
    short = max(min(2, multiple), round(min(height, width) * scale))
    # The long side follows the rounded short one, which keeps the proportions closest.
    long = round(short * max(height, width) / min(height, width))
    long = max(short, min(long, round(MAX_EXCESS * (side / multiple) ** 2 / short)))
    return (short * multiple, long * multiple) if height <= width else (long * multiple, short * multiple)
