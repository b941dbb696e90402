"""Trace the defects of a rejected frame.

The heatmap is coarse: a speck warms an area many times its size. So where something in a warm area stands out from all
round it, its own pixels are the outline. Otherwise, as with a dent or a missing component, the heat's core is.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from oddspot.blobs import blobs
from oddspot.frames import Array
from oddspot.metadata import in_spreads

# Shares of the way from the heatmap's usual level to a peak.
WARM, NEAR, CORE, PEAK = 0.5, 0.55, 0.7, 0.85
GRID_SIDE = 192  # warm areas are found on a heatmap about this large, whatever the frame's size
MAX_AREAS = 32  # the warmest: a frame with more is ruined as a whole
MAX_SAMPLES = 640**2  # pixels that a result keeps of its frame
# Lengths in sides of a square as large as the warm area.
MARGIN = 0.6  # of the surroundings
# Of the medians that tell what lies under a defect. With each, how far a defect must stand out, in the surroundings'
# usual contrast: if it is in one piece, and if not. A narrow median also shows every glint inside a large defect.
GROUNDS = (2.5, 1.5, 2.2), (0.5, 3.0, math.inf)
BLUR, MIN_BLUR = 1 / 50, 0.6  # the second in pixels
GROUND_CELLS = 13  # across such a median
USUAL = 0.98  # the quantile of the surroundings' contrast that their own pattern reaches
ONE_PIECE = 0.93  # of a defect's pixels
EDGE, CRISP = 0.36, 0.2  # shares of a defect's own contrast, blurred and not


class Outline(NamedTuple):
    """One defect. Its `pixels` are True or False for each square of `step` pixels of the frame."""

    top: int
    left: int
    step: int
    pixels: Array
    score: float


@dataclass(frozen=True, eq=False)
class Cutout:
    """The warm part of a frame. It is a copy, since the camera may write over its buffer before anyone asks."""

    top: int
    left: int
    step: int
    pixels: Array

    @classmethod
    def of(cls, frame: Array, cells: Array) -> Cutout:
        heat = _over_usual(cells)
        warm, spans = heat >= WARM * heat.max(), []
        for axis in (0, 1):
            first, last = np.flatnonzero(warm.any(1 - axis))[[0, -1]].tolist()
            margin, scale = 1 + MARGIN * math.sqrt(warm.sum()), frame.shape[axis] / cells.shape[axis]
            spans.append((max(0, int((first - margin) * scale)), math.ceil((last + 1 + margin) * scale)))
        (top, bottom), (left, right) = spans
        part = frame[top:bottom, left:right]
        step = math.ceil(math.sqrt(part.shape[0] * part.shape[1] / MAX_SAMPLES))
        return cls(top, left, step, part[::step, ::step].copy())


def outlines(cells: Array, threshold: float, cutout: Cutout, frame_size: tuple[int, int]) -> list[Outline]:
    """At least one, worst first. `cells` is the graph's heatmap of a frame of `frame_size`."""
    zoom = max(1, GRID_SIDE // max(cells.shape))
    grid = cells.shape[0] * zoom, cells.shape[1] * zoom
    heat, scores = _resized(_over_usual(cells), *grid), _resized(cells, *grid).clip(0, cells.max()).ravel()
    warm = heat >= WARM * heat.max()
    worst, *others = sorted(blobs(warm), key=lambda area: -heat.flat[area].max())[:MAX_AREAS]
    # A frame can be odd as a whole with no area over the threshold: then its oddest one stands for it.
    areas = [worst, *(area for area in others if scores[area].max() > threshold)]

    corner = cutout.top, cutout.left
    # Where each of the cutout's rows and columns lies on the grid.
    places = [
        (start + (np.arange(count) + 0.5) * cutout.step) * side / length
        for start, count, side, length in zip(corner, cutout.pixels.shape[:2], grid, frame_size, strict=True)
    ]
    found = []
    for area in areas:
        side = math.sqrt(len(area))
        rows, columns = _around(np.unravel_index(area, grid), MARGIN * side, places)
        own = np.zeros(grid, np.float32)
        own.flat[area] = heat.flat[area] / heat.flat[area].max() if heat.max() > 0 else 1
        own, elsewhere = (_sampled(each, places[0][rows], places[1][columns]) for each in (own, ~warm))
        pixels_to_a_cell = math.sqrt(math.prod(frame_size) / math.prod(grid)) / cutout.step
        inside = _traced(cutout.pixels[rows, columns], own, elsewhere > 0.5, side * pixels_to_a_cell)
        top, left = cutout.top + rows.start * cutout.step, cutout.left + columns.start * cutout.step
        found.append(Outline(top, left, cutout.step, inside, float(scores[area].max())))
    return found


def _traced(pixels: Array, heat: Array, surroundings: Array, side: float) -> Array:
    """Given the heat of one warm area, from 0 to 1, and its `side` in these pixels."""
    heat = heat / heat.max() if heat.any() else heat + 1
    down, across = (_gaussian(length, max(MIN_BLUR, BLUR * side)) for length in heat.shape)
    # The widest ground comes first, which holds a large defect whole. But near a part's edge only a narrow one is even.
    for span, if_whole, if_scattered in GROUNDS if surroundings.any() else ():
        crisp = np.stack(list(_off_ground(pixels, span * side)))
        contrast, crisp = np.abs(down @ crisp @ across).mean(0), np.abs(crisp).mean(0)
        usual, top = np.quantile(contrast[surroundings], USUAL), contrast[heat >= CORE].max()
        own = (heat >= NEAR) & (contrast > max(EDGE * top, usual)) & (crisp > CRISP * top)
        if top > if_whole * usual and heat[own].max(initial=0) >= PEAK:
            whole = max(map(len, blobs(own))) >= ONE_PIECE * own.sum()
            if whole or top / if_scattered > usual:
                return np.asarray(own)
    core = np.zeros(heat.shape, bool)
    for piece in blobs(heat >= CORE):
        core.flat[piece] = heat.flat[piece].max() >= PEAK
    return core


def _off_ground(pixels: Array, span: float) -> Iterator[Array]:
    """Each channel, less what would be there without anything much narrower than `span`."""
    height, width, _ = pixels.shape
    step = max(1.0, span / GROUND_CELLS)
    reach = min(GROUND_CELLS // 2, max(1, round(span / 2)))
    for plane in np.moveaxis(pixels.astype(np.float32), -1, 0):
        small = _resized(plane, math.ceil(height / step), math.ceil(width / step), Image.Resampling.BOX)
        padded = Image.fromarray(np.pad(small, reach, "symmetric"))
        ground = padded.filter(ImageFilter.MedianFilter(2 * reach + 1))
        # A part's own edge is somewhere between two of these cells, so either one's level is no contrast.
        low, high = (
            _resized(np.asarray(ground.filter(kind(3)))[reach:-reach, reach:-reach], height, width)
            for kind in (ImageFilter.MinFilter, ImageFilter.MaxFilter)
        )
        yield plane - plane.clip(low, high)


def _over_usual(cells: Array) -> Array:
    """In spreads, since the score flattens toward its top. Cells that are not inspected hold 0."""
    cells = np.nan_to_num(cells)
    heat = in_spreads(cells)
    seen = heat[cells > 0]
    return np.asarray(np.maximum(heat - np.partition(seen, len(seen) // 2)[len(seen) // 2], 0) if len(seen) else cells)


def _around(area: tuple[Array, ...], margin: float, places: list[Array]) -> Iterator[slice]:
    for cells, along in zip(area, places, strict=True):
        first, last = np.searchsorted(along, [cells.min() - margin, cells.max() + 1 + margin]).tolist()
        first = min(first, len(along) - 1)
        yield slice(first, max(last, first + 1))


def _sampled(grid: Array, rows: Array, columns: Array) -> Array:
    """Bilinearly, at places that count from the grid's edge."""
    down, across = (
        np.maximum(1 - np.abs((places - 0.5).clip(0, length - 1)[:, None] - np.arange(length)), 0).astype(np.float32)
        for places, length in zip((rows, columns), grid.shape, strict=True)
    )
    return np.asarray(down @ grid @ across.T)


def _gaussian(length: int, deviation: float) -> Array:
    steps = np.arange(length, dtype=np.float32)
    bell = np.exp(-0.5 * np.minimum(np.square((steps[:, None] - steps) / deviation), 50))
    return np.asarray(bell / bell[length // 2].sum())


def _resized(plane: Array, height: int, width: int, method: Image.Resampling = Image.Resampling.BICUBIC) -> Array:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), method))
