"""What a detector says about one frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from oddspot.drift import Glance
from oddspot.errors import ModelError
from oddspot.frames import Array, resize
from oddspot.metadata import MAX_SCORE, REASONS, Box, ModelInfo, Reason
from oddspot.outline import Cutout, Outline, outlines

_ROUNDING = 1e-6  # of a score in float32


@dataclass(frozen=True)
class Defect:
    """The box round a defect's outline, in the frame's pixels, and the heatmap's peak there."""

    x: int
    y: int
    width: int
    height: int
    score: float
    area: int
    """The pixels inside its outline."""
    area_mm2: float | None
    """None unless the model was trained with `mm_per_pixel`."""


@dataclass(frozen=True)
class RegionResult:
    """The verdict on one region. `box` is None where the region follows the part or a ring."""

    name: str
    score: float
    is_anomalous: bool
    box: Box | None


@dataclass(frozen=True, eq=False)
class Result:
    """The score and verdict. All else is worked out when first read."""

    score: float
    is_anomalous: bool
    threshold: float
    frame_size: tuple[int, int]
    """Height and width of the frame as it was passed in."""
    _outputs: Mapping[str, Array] = field(repr=False)
    _info: ModelInfo = field(repr=False)
    _cutout: Cutout | None = field(repr=False)
    """None for a good frame."""

    @property
    def reason(self) -> Reason | None:
        """Why the frame was rejected; None if it was not."""
        if not self.is_anomalous:
            return None
        if "reason" in self._outputs:
            return REASONS[int(self._outputs["reason"].item())]
        # An older file does not say whether its top score came from a guard.
        return "unknown" if self.score > MAX_SCORE - _ROUNDING else "defect"

    @property
    def glance(self) -> Glance:
        """The readings that `Watch` follows."""
        if "thumbnail" not in self._outputs:
            raise ModelError(
                "this result is from a model that gives no readings of drift: watch the model that made it"
            )
        return Glance.of(self._outputs)

    @property
    def cells(self) -> Array:
        """The heatmap as the graph gives it: a coarse grid that covers the frame evenly."""
        return np.asarray(self._outputs["heatmap"][0, 0])

    def heatmap_at(self, height: int, width: int) -> Array:
        """The heatmap at any size, as float32 on the score's scale."""
        cells = self.cells
        return np.clip(resize(cells[..., None], height, width)[..., 0], cells.min(), cells.max())

    @cached_property
    def heatmap(self) -> Array:
        """How odd each pixel of the frame is: [height, width] float32 from 0 to 0.99."""
        return self.heatmap_at(*self.frame_size)

    @cached_property
    def mask(self) -> Array:
        """The defects' outlines, filled: [height, width] bool. All False for a good frame."""
        mask = np.zeros(self.frame_size, bool)
        for (x, y, width, height), inside, _ in self._shapes:
            mask[y : y + height, x : x + width] |= inside
        return mask

    @cached_property
    def defects(self) -> tuple[Defect, ...]:
        """Worst first: none for a good frame, at least one for an anomalous one."""
        frame, mm = self._info.frame, self._info.mm_per_pixel
        # Where frames vary in size their pixels do not, but a frame that was merely resized shows the same field.
        zoom = 1 if frame.sizes else frame.height * frame.width / math.prod(self.frame_size)
        areas = [int(inside.sum()) for _, inside, _ in self._shapes]
        return tuple(
            Defect(*box, score, area, mm and area * zoom * mm**2)
            for (box, _, score), area in zip(self._shapes, areas, strict=True)
        )

    @cached_property
    def _shapes(self) -> list[tuple[Box, Array, float]]:
        """Each defect's box, which of its pixels are inside the outline, and its score."""
        if self._cutout is None:
            return []
        height, width = self.frame_size
        if self.reason not in ("defect", "unknown") and self.cells.max() <= self.threshold:  # no place is to blame
            return [(Box(0, 0, width, height), np.ones(self.frame_size, bool), self.score)]
        found = outlines(self.cells, self.threshold, self._cutout, self._info.frame.shape[:2])
        return [(*self._placed(outline), outline.score) for outline in found]

    def _placed(self, outline: Outline) -> tuple[Box, Array]:
        """From the model's frame to this one."""
        rows, columns = (np.flatnonzero(outline.pixels.any(axis)) for axis in (1, 0))
        inside = outline.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        left, top = outline.left + int(columns[0]) * outline.step, outline.top + int(rows[0]) * outline.step
        height, width, _ = self._info.frame.shape
        down, across = (side * outline.step for side in inside.shape)
        box = self._in_frame(Box(left, top, min(across, width - left), min(down, height - top)), height, width)
        scaled = Image.fromarray(inside).resize((box.width, box.height), Image.Resampling.NEAREST)
        return box, np.asarray(scaled)

    @cached_property
    def regions(self) -> tuple[RegionResult, ...]:
        """A verdict for each region that the model was trained with."""
        scores = self._outputs["region_scores"].tolist() if self._info.regions else []
        height, width, _ = self._info.frame.shape
        return tuple(
            RegionResult(
                region.name, score, score > self.threshold, region.box and self._in_frame(region.box, height, width)
            )
            for region, score in zip(self._info.regions, scores, strict=True)
        )

    def _in_frame(self, box: Box, rows: int, columns: int) -> Box:
        """A box on a grid of `rows` by `columns`, in the frame's pixels and rounded outward."""
        height, width = self.frame_size
        left, top = box.x * width // columns, box.y * height // rows
        right, bottom = -(-(box.x + box.width) * width // columns), -(-(box.y + box.height) * height // rows)
        return Box(left, top, right - left, bottom - top)
