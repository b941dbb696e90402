"""The challenge's test pieces: round spots, drawn on the camera's own frame anywhere in the inspected area.

They share nothing with the ragged flaws that a fit draws on its views.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.preprocess.plan import Placement, Plan

ATTEMPTS = 40  # at a place where the whole spot is inspected; a mask may leave none
GROUND_SAMPLES = 128  # along a spot's side: enough for the mean colour under it


@dataclass(frozen=True)
class Spot:
    """Lengths are in the frame's pixels, and `contrast` is a share of its range of levels."""

    x: float
    y: float
    diameter: int
    contrast: float
    windows: frozenset[int]
    """Those whose score it may raise."""


class Placer:
    """Finds places for spots on one frame."""

    def __init__(self, plan: Plan, placement: Placement | None = None) -> None:
        self.plan, self.placement = plan, placement
        self.areas = [segment.box for segment in plan.segments] or [Box(0, 0, *plan.canvas[::-1])]
        self.windows = np.array(plan.windows)

    def place(self, diameter: int, contrast: float, at_edge: bool, rng: np.random.Generator) -> Spot:
        """At the edge, the spot touches the border of the frame, of a region or ring, or of the mask."""
        plan, radius = self.plan, diameter / 2
        # Beside a followed part the belt is inspected too, so the edge is the frame's own.
        on_belt = at_edge and plan.pose is not None
        areas = [Box(0, 0, plan.frame.width, plan.frame.height)] if on_belt else self.areas
        paths = []
        for _ in range(ATTEMPTS):
            path = self._path(areas[rng.integers(len(areas))], radius, at_edge, rng)
            points = path if on_belt else plan.in_frame(path, self.placement)
            cover = self._cover(points, radius)
            paths.append((cover, path, points))
            if cover[0] == 1:
                break
        cover, path, points = max(paths, key=lambda each: each[0][0])
        last = np.append(np.flatnonzero(cover < cover[0]), len(path))[0] - 1
        windows = range(len(self.windows)) if on_belt else self._touched(path[last], radius)
        return Spot(points[last, 0], points[last, 1], diameter, contrast, frozenset(windows))

    def _path(self, area: Box, radius: float, to_edge: bool, rng: np.random.Generator) -> Array:
        """[n, 2]: one random centre in the area, and with `to_edge` the way from there straight to a side."""
        inset = np.minimum(radius, np.array(area[2:]) / 2)
        low, high = area[:2] + inset, np.add(area[:2], area[2:]) - inset
        start = end = low + rng.random(2) * (high - low)
        if to_edge:
            axis = 1 if self.plan.ring else rng.integers(2)  # an unwrapped ring has no ends
            end = np.where(np.arange(2) == axis, (low, high)[rng.integers(2)], start)
        return np.linspace(start, end, 1 + int(np.ceil(np.abs(end - start).max())))

    def _cover(self, points: Array, radius: float) -> Array:
        """For a spot at each of the frame's [n, 2] points, the share of its centre and four sides that is inspected."""
        reach = max(0.0, radius - 0.5) * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        x, y = np.floor(points[:, None] + reach).astype(int).T
        height, width, _ = self.plan.frame.shape
        seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if self.plan.ignored is not None:
            seen &= ~self.plan.ignored[y.clip(0, height - 1), x.clip(0, width - 1)]
        return np.asarray(seen.mean(0))

    def _touched(self, centre: Array, radius: float) -> list[int]:
        if ring := self.plan.ring:  # toward the hub, a spot takes up more of the strip
            radius *= (ring.inner + ring.outer) / 2 / max(ring.outer - centre[1], 1) + 1
        corners, sizes = self.windows[:, :2], self.windows[:, 2:]
        return list(np.flatnonzero(((centre + radius > corners) & (centre - radius < corners + sizes)).all(1)))


@contextmanager
def drawn(frame: Array, spots: Iterable[Spot], levels: tuple[float, float]) -> Iterator[None]:
    """Draw on the frame itself, and restore it afterwards: a copy of a large frame costs as much as scoring it."""
    covered = []
    for spot in spots:
        left, top = (round(centre - spot.diameter / 2) for centre in (spot.x, spot.y))
        patch = frame[max(0, top) : max(0, top + spot.diameter), max(0, left) : max(0, left + spot.diameter)]
        y, x = (np.arange(side) + 0.5 - spot.diameter / 2 for side in patch.shape[:2])
        disc = (y[:, None] - min(0, top)) ** 2 <= (spot.diameter / 2) ** 2 - (x - min(0, left)) ** 2
        covered.append((patch, patch.copy()))
        if disc.any():
            # One flat colour: darker on a bright ground, brighter on a dark one.
            sample = np.s_[:: 1 + len(disc) // GROUND_SAMPLES, :: 1 + disc.shape[1] // GROUND_SAMPLES]
            ground = patch[sample][disc[sample]] if disc[sample].any() else patch[disc]
            colour, step = ground.mean(0), spot.contrast * (levels[1] - levels[0])
            colour = colour + (-step if colour.mean() > sum(levels) / 2 else step)
            for channel, level in enumerate(colour.clip(0, np.iinfo(frame.dtype).max).round()):
                patch[..., channel][disc] = level
    try:
        yield
    finally:
        for patch, before in reversed(covered):
            patch[:] = before
