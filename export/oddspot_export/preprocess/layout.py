"""What the user says about the frame. Everything is optional."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot.metadata import Box, Region
from oddspot_export.errors import LayoutError

MAX_REGIONS = 256  # several times the pockets of the largest blister
MAX_VIEWS = 1024  # training on the fewest frames then takes nearly 2 GB
MIN_SIDE = 8  # pixels: anything smaller is a slip of the keyboard


class Ring(NamedTuple):
    """A centre and two radii, in the frame's pixels."""

    x: float
    y: float
    inner: float
    outer: float

    def place(self, around: Array, inward: Array) -> Array:
        """[..., 2]: x and y for shares, each [..., 1], of a turn clockwise from three o'clock and of the way in."""
        angles = 2 * math.pi * around
        radii = self.outer - inward * (self.outer - self.inner)
        return np.asarray(radii * np.concatenate([np.cos(angles), np.sin(angles)], -1) + [self.x, self.y])


@dataclass(frozen=True)
class Layout:
    """Where in the frame to look, and how to treat its pixels. `docs/frames.md` explains each setting."""

    regions: tuple[Region, ...] = ()
    grid: tuple[int, int] | None = None
    """Rows and columns that divide each region, or the whole picture."""
    mask: StrPath | None = None
    """An image of the frame's size: white is ignored, black is inspected."""
    ring: Ring | None = None
    tile: int | None = None
    overlap: float | None = None
    """How far tiles overlap; by default a quarter."""
    locate: bool | None = None
    """Follow the part. None leaves it to the images: a long part that turns is followed and turned back."""
    range: tuple[float, float] | None = None
    gamma: float = 1.0
    denoise: float = 0.0
    """A Gaussian's standard deviation, in the view's pixels."""
    binarise: bool = False

    def __post_init__(self) -> None:
        rows, columns = self.grid or (1, 1)
        count = max(1, len(self.regions)) * rows * columns
        _need(rows > 0 and columns > 0, f"a grid needs at least one row and column, not {rows}x{columns}")
        _need(count <= MAX_REGIONS, f"{count} regions are over the limit of {MAX_REGIONS}")
        _need(len({region.name for region in self.regions}) == len(self.regions), "two regions have the same name")
        for region in self.regions:
            box = region.box or Box(0, 0, 0, 0)
            _need(
                min(box[:2]) >= 0 and min(box[2:]) >= MIN_SIDE,
                f"region {region.name} must start inside the frame and be at least {MIN_SIDE} pixels wide and high",
            )
        if self.ring:
            _need(
                all(map(math.isfinite, self.ring)) and 0 <= self.ring.inner <= self.ring.outer - MIN_SIDE,
                f"a ring's outer radius must be at least {MIN_SIDE} pixels more than its inner one",
            )
            _need(not self.locate, "a ring has a fixed centre, so it cannot be combined with locate")
        _need(self.tile is None or self.tile >= 32, f"a tile is at least 32 pixels wide, not {self.tile}")
        _need(0 <= (self.overlap or 0) <= 0.5, f"overlap is a share of the tile from 0 to 0.5, not {self.overlap}")
        if self.range:
            _need(0 <= self.range[0] <= self.range[1] - 1 < 65535, "a range is two grey levels, the lower one first")
        _need(0.1 <= self.gamma <= 10, f"gamma runs from 0.1 to 10, not {self.gamma}")
        _need(0 <= self.denoise <= 5, f"denoise runs from 0 to 5 pixels, not {self.denoise}")


def _need(condition: bool, message: str) -> None:
    if not condition:
        raise LayoutError(message)
