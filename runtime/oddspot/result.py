"""What a detector says about one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from oddspot.blobs import blobs
from oddspot.frames import Array, resize
from oddspot.metadata import Box, ModelInfo

_OUTLINE_SIDE = 192  # boxes are traced on a heatmap about this large, whatever the frame's size


@dataclass(frozen=True)
class Defect:
    """A box in the frame's pixels, and the heatmap's peak inside it."""

    x: int
    y: int
    width: int
    height: int
    score: float


@dataclass(frozen=True)
class RegionResult:
    """The verdict on one region. `box` is None where the region follows the part or a ring."""

    name: str
    score: float
    is_anomalous: bool
    box: Box | None


@dataclass(frozen=True, eq=False)
class Result:
    """The score and verdict. The heatmap, boxes and regions are worked out when first read."""

    score: float
    is_anomalous: bool
    threshold: float
    frame_size: tuple[int, int]
    """Height and width of the frame as it was passed in."""
    _outputs: Mapping[str, Array] = field(repr=False)
    _info: ModelInfo = field(repr=False)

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
    def defects(self) -> tuple[Defect, ...]:
        """Boxes round the odd spots, worst first: none for a good frame, at least one for an anomalous one."""
        if not self.is_anomalous:
            return ()
        rows, columns = self.cells.shape
        zoom = max(1, _OUTLINE_SIDE // max(rows, columns))
        heat = self.heatmap_at(rows * zoom, columns * zoom)
        # A frame can be odd as a whole with no spot over the threshold: then its oddest part is boxed.
        peak = float(heat.max())
        floor = self.threshold if peak > self.threshold else (float(np.median(heat)) + peak) / 2
        levels, cores = heat.ravel(), np.zeros(heat.size, bool)
        for spot in blobs(heat >= floor):
            # A severe defect lifts its surroundings over the threshold too, so keep each spot's upper half. The score
            # flattens toward 1, so that half is measured on 1 / (1 - score).
            steep = 1 / (1 - levels[spot])
            cores[spot] = steep >= min(steep.max(), (steep.max() + 1 / (1 - floor)) / 2)
        defects = []
        for core in blobs(cores.reshape(heat.shape)):
            down, across = np.unravel_index(core, heat.shape)
            box = Box(int(across.min()), int(down.min()), int(np.ptp(across)) + 1, int(np.ptp(down)) + 1)
            defects.append(Defect(*self._in_frame(box, *heat.shape), float(levels[core].max())))
        return tuple(sorted(defects, key=lambda defect: -defect.score))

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
