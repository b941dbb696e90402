"""Divide a picture into the windows that a layout asks for: regions, a grid's pockets, and tiles."""

import math
from collections.abc import Sequence
from itertools import chain

from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.preprocess.layout import MAX_VIEWS, MIN_SIDE, Layout
from oddspot_export.preprocess.plan import Segment

OVERLAP = 0.25  # a defect of up to this share of a tile lies whole in one


def windows_for(
    layout: Layout, height: int, width: int, order: Sequence[int] | None = None
) -> tuple[tuple[Box, ...], tuple[Segment, ...]]:
    """The regions' windows come in that `order`, and their segments in the layout's own."""
    regions = [(region.name, region.box) for region in layout.regions if region.box] or [("", Box(0, 0, width, height))]
    for name, box in regions:
        if box.x + box.width > width or box.y + box.height > height:
            raise LayoutError(f"region {name} reaches outside the {width}x{height} picture")
    windows: list[Box] = []
    segments: list[list[Segment]] = [[] for _ in regions]
    overlap = OVERLAP if layout.overlap is None else layout.overlap
    for number in order or range(len(regions)):
        for name, box in _grid(*regions[number], *layout.grid) if layout.grid else [regions[number]]:
            tiles = _tiles(box, layout.tile, overlap) if layout.tile else [box]
            segments[number].append(Segment(name, box, tuple(range(len(windows), len(windows) + len(tiles)))))
            windows += tiles
            _check_count(len(windows))
    return tuple(windows), tuple(chain(*segments)) if layout.regions or layout.grid else ()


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
