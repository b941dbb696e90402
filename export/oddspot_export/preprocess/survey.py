"""Settle a `Layout` into a `Plan` by looking at some of the training frames."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oddspot.archive import parallel_map
from oddspot.detector import pixels_for
from oddspot.errors import FrameError
from oddspot.frames import Array, FrameSpec, conform, decode
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError, TrainingError
from oddspot_export.preprocess.layout import MAX_VIEWS, MIN_SIDE, Layout
from oddspot_export.preprocess.plan import Plan, Segment, canvas_size, pack_mask
from oddspot_export.preprocess.pose import choose_pose

SAMPLE_FRAMES = 48
SAMPLE_BYTES = 300 << 20

ViewSize = Callable[[int, int], tuple[int, int]]
"""A network's input height and width for a window's."""


def survey(paths: Sequence[Path], layout: Layout, view_size: ViewSize) -> Plan:
    count = min(SAMPLE_FRAMES, max(5, SAMPLE_BYTES // decode(paths[0]).nbytes))
    sample = [paths[i] for i in spread_over(len(paths), count)]
    frames = list(parallel_map(decode, sample))
    spec = _camera(frames, sample)
    frames = [
        frame if FrameSpec.of(frame) == spec else pixels_for(spec, path)[0]
        for frame, path in zip(frames, sample, strict=True)
    ]
    plan = Plan(
        spec,
        view=(0, 0),
        levels=_levels(frames, spec, layout),
        windows=(),
        mask=_mask(layout, spec),
        ring=layout.ring,
        gamma=layout.gamma,
        denoise=layout.denoise,
        binarise=layout.binarise,
        clip=layout.range is not None,
    )
    if ring := layout.ring:
        if min(ring.x, ring.y, spec.width - ring.x, spec.height - ring.y) < ring.outer - 1:
            raise LayoutError(f"the ring reaches outside the {spec.width}x{spec.height} frame")
    elif layout.locate or (layout.locate is None and not (layout.regions or layout.grid or layout.tile or layout.mask)):
        plan = replace(plan, pose=choose_pose(frames, plan, wanted=bool(layout.locate)))
    windows, segments = _windows(layout, *canvas_size(spec, plan.ring, plan.pose))
    return replace(plan, windows=windows, segments=segments, view=view_size(windows[0].height, windows[0].width))


def spread_over(total: int, count: int) -> list[int]:
    """At most `count` evenly spaced indices below `total`."""
    count = min(total, count)
    return [index * total // count for index in range(count)]


def _camera(frames: Sequence[Array], paths: Sequence[Path]) -> FrameSpec:
    """The commonest size, in colour if any frame is."""
    (height, width), _ = Counter(frame.shape[:2] for frame in frames).most_common(1)[0]
    if min(height, width) < MIN_SIDE:
        raise TrainingError(f"{width}x{height} frames are too small: each side needs {MIN_SIDE} pixels")
    depths = {frame.dtype.name: path for frame, path in zip(frames, paths, strict=True)}
    if len(depths) > 1:
        raise TrainingError(
            f"{depths['uint8']} is 8-bit and {depths['uint16']} is 16-bit: train on one camera's frames"
        )
    return FrameSpec(height, width, max(frame.shape[2] for frame in frames), next(iter(depths)))


def _levels(frames: Sequence[Array], spec: FrameSpec, layout: Layout) -> tuple[float, float]:
    if layout.range:
        if layout.range[0] >= np.iinfo(spec.dtype).max:
            raise LayoutError(f"the range starts at {layout.range[0]:g}, above every level of {spec} frames")
        return float(layout.range[0]), float(layout.range[1])
    if spec.dtype == "uint8":
        return 0.0, 255.0
    # Deep cameras fill only part of their 16 bits. Quantiles skip dead and hot pixels; nothing is clipped.
    stride = max(1, math.isqrt(spec.height * spec.width) // 256)
    low, high = np.quantile([frame[::stride, ::stride] for frame in frames], [0.001, 0.999])
    return float(low), float(max(high, low + 64))


def _mask(layout: Layout, spec: FrameSpec) -> str | None:
    if layout.mask is None:
        return None
    try:
        grey = conform(decode(layout.mask), replace(spec, channels=1, dtype="uint16"))[..., 0]
    except FrameError as error:
        raise LayoutError(f"the mask is unusable: {error}") from error
    ignored = grey > grey.max() // 2  # labelling tools save 0 and 1 as often as 0 and 255
    if ignored.all() or not ignored.any():
        raise LayoutError(f"the mask {layout.mask} is all one colour: paint what to ignore white, the rest black")
    return pack_mask(ignored)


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
        tiles = _tiles(box, layout.tile, layout.overlap) if layout.tile else [box]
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
