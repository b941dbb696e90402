"""Settle a `Layout` into a `Plan` by looking at some of the training frames."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oddspot.archive import parallel_map
from oddspot.detector import pixels_for
from oddspot.frames import Array, FrameSpec, conform, decode, opened, resize
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError, TrainingError
from oddspot_export.preprocess.belt import debris_level
from oddspot_export.preprocess.cut import workers_for
from oddspot_export.preprocess.layout import MAX_VIEWS, MIN_SIDE, Layout
from oddspot_export.preprocess.mask import check_mask, read_mask
from oddspot_export.preprocess.plan import Plan, Segment, canvas_size, pack_mask
from oddspot_export.preprocess.pose import choose_pose

OVERLAP = 0.25
SAMPLE_FRAMES = 48
SAMPLE_PIXELS = 100_000_000
SKETCH_SIDE = 512  # large frames are surveyed on a sample of their pixels, at least this many squared

ViewSize = Callable[[int, int], tuple[int, int]]
"""A network's input height and width for a window's."""


def survey(paths: Sequence[Path], layout: Layout, view_size: ViewSize) -> Plan:
    if layout.overlap is not None and not layout.tile:
        raise LayoutError("overlap would have no effect here: it is that of tiles, so set their side with tile")
    with opened(paths[0]) as first:  # its depth and colour are not known yet
        largest = FrameSpec(first.height, first.width, 3, "uint16")
    if layout.tile and not (layout.regions or layout.ring or layout.locate):
        _windows(layout, first.height, first.width)  # too many tiles are refused before a pixel is decoded
    count = min(SAMPLE_FRAMES, max(5, SAMPLE_PIXELS // (first.height * first.width)))
    sample = [paths[i] for i in spread_over(len(paths), count)]
    stride = max(1, math.isqrt(first.height * first.width) // SKETCH_SIDE)

    def sketch(path: Path) -> tuple[FrameSpec, Array]:
        pixels = decode(path)
        return FrameSpec.of(pixels), pixels[stride // 2 :: stride, stride // 2 :: stride].copy()

    specs, sketches = zip(*parallel_map(sketch, sample, workers_for(largest)), strict=True)
    spec = _camera(specs, sample)
    small = replace(spec, height=max(1, spec.height // stride), width=max(1, spec.width // stride))
    frames = [
        conform(pixels if own == spec else pixels_for(spec, path)[0], small)
        for own, pixels, path in zip(specs, sketches, sample, strict=True)
    ]
    ignored = None if layout.mask is None else read_mask(layout.mask, spec)
    plan = Plan(
        spec,
        view=(0, 0),
        levels=_levels(frames, spec, layout),
        windows=(),
        mask=None if ignored is None else pack_mask(ignored),
        ring=layout.ring,
        gamma=layout.gamma,
        denoise=layout.denoise,
        binarise=layout.binarise,
        clip=layout.range is not None,
    )
    sketched = replace(plan, frame=small, mask=None)
    if ignored is not None:
        ignored = resize(ignored[..., None] * np.uint8(255), small.height, small.width)[..., 0] > 127
        check_mask(ignored, frames, sketched, layout)
        sketched = replace(sketched, mask=pack_mask(ignored))
    ring, fixed = layout.ring, layout.ring or layout.regions or layout.grid or layout.tile or layout.mask
    if ring and min(ring.x, ring.y, spec.width - ring.x, spec.height - ring.y) < ring.outer - 1:
        raise LayoutError(f"the ring reaches outside the {spec.width}x{spec.height} frame")
    may_follow = not fixed if layout.locate is None else layout.locate
    if may_follow and (pose := choose_pose(frames, sketched, wanted=bool(layout.locate))):
        box = Box(*(stride * length for length in pose.box))
        plan = replace(plan, pose=pose._replace(box=box, debris=debris_level(frames, sketched, pose)))
    windows, segments = _windows(layout, *canvas_size(spec, plan.ring, plan.pose))
    return replace(plan, windows=windows, segments=segments, view=view_size(windows[0].height, windows[0].width))


def spread_over(total: int, count: int) -> list[int]:
    """At most `count` evenly spaced indices below `total`."""
    count = min(total, count)
    return [index * total // count for index in range(count)]


def _camera(specs: Sequence[FrameSpec], paths: Sequence[Path]) -> FrameSpec:
    """The commonest size, in colour if any frame is."""
    (height, width), _ = Counter(spec.shape[:2] for spec in specs).most_common(1)[0]
    if min(height, width) < MIN_SIDE:
        raise TrainingError(f"{width}x{height} frames are too small: each side needs {MIN_SIDE} pixels")
    depths = {spec.dtype: path for spec, path in zip(specs, paths, strict=True)}
    if len(depths) > 1:
        raise TrainingError(
            f"{depths['uint8']} is 8-bit and {depths['uint16']} is 16-bit: train on one camera's frames"
        )
    return FrameSpec(height, width, max(spec.channels for spec in specs), next(iter(depths)))


def _levels(frames: Sequence[Array], spec: FrameSpec, layout: Layout) -> tuple[float, float]:
    if layout.range:
        if layout.range[0] >= np.iinfo(spec.dtype).max:
            raise LayoutError(f"the range starts at {layout.range[0]:g}, above every level of {spec} frames")
        return float(layout.range[0]), float(layout.range[1])
    if spec.dtype == "uint8":
        return 0.0, 255.0
    # Deep cameras fill only part of their 16 bits. Quantiles skip dead and hot pixels; nothing is clipped.
    stride = max(1, math.isqrt(frames[0].shape[0] * frames[0].shape[1]) // 256)
    low, high = np.quantile([frame[::stride, ::stride] for frame in frames], [0.001, 0.999])
    return float(low), float(max(high, low + 64))


def _windows(layout: Layout, height: int, width: int) -> tuple[tuple[Box, ...], tuple[Segment, ...]]:
    areas = [(region.name, region.box) for region in layout.regions if region.box] or [("", Box(0, 0, width, height))]
    for name, box in areas:
        if box.x + box.width > width or box.y + box.height > height:
            raise LayoutError(f"region {name} reaches outside the {width}x{height} picture")
    if layout.grid:
        areas = [cell for name, box in areas for cell in _grid(name, box, *layout.grid)]
    windows: list[Box] = []
    segments = []
    for name, box in areas:
        tiles = (
            _tiles(box, layout.tile, OVERLAP if layout.overlap is None else layout.overlap) if layout.tile else [box]
        )
        segments.append(Segment(name, box, tuple(range(len(windows), len(windows) + len(tiles)))))
        windows += tiles
        _check_count(len(windows))
    sizes = np.array([box[2:] for box in windows])
    if (sizes.max(0) > 1.25 * sizes.min(0)).any():
        raise LayoutError("one model learns from all regions, so their widths and heights may differ by 25% at most")
    return tuple(windows), tuple(segments) if layout.regions or layout.grid else ()


def _grid(name: str, box: Box, rows: int, columns: int) -> list[tuple[str, Box]]:
    # Rounded up, so that the cells are equal and leave no gap.
    height, width = -(-box.height // rows), -(-box.width // columns)
    if min(height, width) < MIN_SIDE:
        raise LayoutError(f"a {rows}x{columns} grid gives {width}x{height} cells: each side needs {MIN_SIDE} pixels")
    return [
        (f"{name}{'.' if name else ''}r{row + 1}c{column + 1}", Box(x, y, width, height))
        for row, y in enumerate(_starts(box.y, box.height, height, rows))
        for column, x in enumerate(_starts(box.x, box.width, width, columns))
    ]


def _tiles(box: Box, side: int, overlap: float) -> list[Box]:
    height, width = min(side, box.height), min(side, box.width)
    rows = 1 + math.ceil((box.height - height) / (height * (1 - overlap)))
    columns = 1 + math.ceil((box.width - width) / (width * (1 - overlap)))
    _check_count(rows * columns)
    return [
        Box(x, y, width, height)
        for y in _starts(box.y, box.height, height, rows)
        for x in _starts(box.x, box.width, width, columns)
    ]


def _starts(start: int, length: int, side: int, count: int) -> list[int]:
    return [start + index * (length - side) // max(1, count - 1) for index in range(count)]


def _check_count(count: int) -> None:
    if count > MAX_VIEWS:
        raise LayoutError(f"{count} tiles are over the limit of {MAX_VIEWS}: use larger tiles")
