"""The graph from the windows' maps to one heatmap that covers the frame evenly."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.cut import CutTensors
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.preprocess.silhouette import cell_centres, silhouette_size

MAX_SIDE = 384  # of a square with as many cells as the largest heatmap
FINE_SIDE = 128  # likewise, where the heatmap must follow the outline of a ring or a mask


type Size = tuple[int, int]


def stitch(graph: Graph, maps: Sequence[str], grids: Sequence[Size], plan: Plan, cut: CutTensors) -> tuple[str, Size]:
    """Each network's [windows, 1, *grid] as one [1, 1, h, w], zero where nothing was inspected, and that size."""
    height, width = plan.canvas
    heat, size = maps[0], grids[0]
    if plan.windows != (Box(0, 0, width, height),):
        cells = [grid for grid, each in zip(grids, plan.apart, strict=True) for _ in each.windows]
        # Two heatmap cells to one of the network's, so that windows land near their true place.
        smallest = min(box.width * box.height / math.prod(grid) for box, grid in zip(plan.windows, cells, strict=True))
        size = fit_area(height, width, min(2 * math.sqrt(height * width / smallest), MAX_SIDE))
        padded = graph.Concat(*(graph.Reshape(each, [-1]) for each in maps), [0.0], axis=0)
        heat = graph.Reshape(graph.ReduceMax(graph.Gather(padded, _sources(plan, cells, size)), [0]), [1, 1, *size])
    if plan.ring:
        size = fit_area(plan.frame.height, plan.frame.width, FINE_SIDE)
        x, y = (cell_centres(plan, size) - plan.ring[:2]).T.reshape(2, *size)
        down = (plan.ring.outer - np.hypot(x, y)) / (plan.ring.outer - plan.ring.inner) * 2 - 1
        polar = np.stack([np.arctan2(y, x) % (2 * math.pi) / math.pi - 1, down], -1)[None]
        heat = graph.Mul(graph.GridSample(heat, polar, padding_mode="border"), (np.abs(down) <= 1) * 1.0)
    elif plan.pose and cut.located:
        size, box = silhouette_size(plan), plan.pose.box
        grid = graph.Mul(cut.located.positions, [[2 / box.width], [2 / box.height]])
        grid = graph.Sub(grid, [[2 * box.x / box.width + 1], [2 * box.y / box.height + 1]])
        heat = graph.GridSample(heat, graph.Reshape(graph.Transpose(grid, perm=[1, 0]), [1, *size, 2]))
    if plan.ignored is not None:
        if math.prod(size) < FINE_SIDE**2 and not (plan.ring or plan.pose):
            size = fit_area(plan.frame.height, plan.frame.width, FINE_SIDE)
            heat = graph.Resize(heat, "", "", [1, 1, *size], mode="linear")
        x, y = cell_centres(plan, size).astype(int).T
        heat = graph.Mul(heat, ~plan.ignored[y, x].reshape(size) * 1.0)
    return heat, size


def _sources(plan: Plan, grids: Sequence[Size], size: Size) -> Array:
    """[overlap, *size]: which cells of the flattened maps lie on each heatmap cell; -1 for none."""
    y, x = ((np.arange(count) + 0.5) * length / count for count, length in zip(size, plan.canvas, strict=True))
    layers: list[Array] = []
    for box, cells, first in zip(plan.windows, grids, accumulate(map(math.prod, grids), initial=0), strict=False):
        rows = np.flatnonzero((y >= box.y) & (y < box.y + box.height))
        columns = np.flatnonzero((x >= box.x) & (x < box.x + box.width))
        row = ((y[rows] - box.y) * cells[0] / box.height).astype(int)
        column = ((x[columns] - box.x) * cells[1] / box.width).astype(int)
        area = np.ix_(rows, columns)
        layer = next((layer for layer in layers if (layer[area] < 0).all()), None)
        if layer is None:
            layers.append(layer := np.full(size, -1, np.int32))
        layer[area] = first + row[:, None] * cells[1] + column
    return np.stack(layers)
