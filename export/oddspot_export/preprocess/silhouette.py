"""A small picture of the frame, and what stands out in it from the colour along the frame's edges."""

from collections.abc import Callable, Sequence

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.graph.builder import Graph, start
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.preprocess.resample import Taps, resample, strip_taps, untouched

SIDE = 80  # of a square with as many cells: places a part to a fraction of a pixel, for a small share of the time
RAMP_FROM, RAMP_TO = 0.7, 1.1  # times a level
OTSU_BINS = 128
MIN_CONTRAST = 1e-3  # a level of 0, as flat frames give, could not be divided by


def cell_centres(plan: Plan, size: tuple[int, int]) -> Array:
    """[h * w, 2]: x and y, in the frame's pixels, of each cell of a grid over the frame."""
    y, x = np.indices(size) + 0.5
    return np.stack([x.ravel() * plan.frame.width / size[1], y.ravel() * plan.frame.height / size[0]], 1)


def silhouette_size(plan: Plan) -> tuple[int, int]:
    return fit_area(plan.frame.height, plan.frame.width, SIDE)


def silhouettes(frames: Sequence[Array], plan: Plan) -> tuple[Array, float]:
    """[frames, h * w]: the cells that stand out from the colour along the frame's edges; and from what contrast."""
    contrasts = np.concatenate(
        for_each_frame(frames, plan, lambda graph, image: contrast_of(graph, shrunk(graph, image, plan), plan))
    )
    level = _otsu(contrasts)
    return contrasts > level, level


def for_each_frame(frames: Sequence[Array], plan: Plan, nodes: Callable[[Graph, str], str]) -> list[Array]:
    """For each frame, the two-dimensional tensor that `nodes` makes of it."""
    graph = Graph()
    value = nodes(graph, graph.input("image", [1, *plan.frame.shape], plan.frame.dtype))
    engine = start(graph.model(value=(value, [-1, -1])))
    return [engine.run({"image": frame[None]})["value"] for frame in frames]


def shrunk(graph: Graph, image: str, plan: Plan) -> str:
    small = resample(graph, image, plan.frame.shape, *_taps(plan), 1 / (plan.levels[1] - plan.levels[0]))
    return graph.Reshape(small, [plan.frame.channels, -1])


def unmasked(plan: Plan) -> Array:
    """[1, h * w]: 1 for each cell that the mask leaves whole."""
    keep = np.ones(silhouette_size(plan)) if plan.ignored is None else untouched(plan.ignored, *_taps(plan))
    return keep.reshape(1, -1)


def contrast_of(graph: Graph, cells: str, plan: Plan) -> str:
    """[1, h * w]: how far each cell is from the colour along the frame's edges."""
    keep = unmasked(plan)
    border = border_of(silhouette_size(plan)).reshape(-1, 1) * keep.T
    if not border.any():
        raise LayoutError("cannot locate the part: the mask covers all of the frame's edges")
    contrast = graph.ReduceMean(graph.Abs(graph.Sub(cells, graph.MatMul(cells, border / border.sum()))), [0])
    return contrast if plan.ignored is None else graph.Mul(contrast, keep)


def ramp_over(graph: Graph, values: str, level: float) -> str:
    """From 0 to 1 round `level`. A ramp, not a step, so that engines agree on cells near it."""
    slope = 1 / (RAMP_TO - RAMP_FROM)
    return graph.Clip(graph.Add(graph.Mul(values, slope / level), -RAMP_FROM * slope), 0.0, 1.0)


def border_of(size: tuple[int, int]) -> Array:
    border = np.ones(size, bool)
    border[1:-1, 1:-1] = False
    return border


def _taps(plan: Plan) -> tuple[Taps, Taps]:
    return strip_taps([Box(0, 0, plan.frame.width, plan.frame.height)], silhouette_size(plan), plan.every_pixel)


def _otsu(values: Array) -> float:
    """The level that best splits `values` in two."""
    counts, edges = np.histogram(values, OTSU_BINS)
    below, mass = np.cumsum(counts)[:-1], np.cumsum(counts * edges[1:])
    between = (mass[-1] * below / values.size - mass[:-1]) ** 2 / np.maximum(below * (values.size - below), 1)
    best = np.flatnonzero(between >= between.max() * (1 - 1e-9))  # an empty gap between the two is split halfway
    return max(float(edges[1 + best[len(best) // 2]]), MIN_CONTRAST)
