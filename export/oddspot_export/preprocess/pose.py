"""Find a part on a plain background, and the way that it points, from the moments of its silhouette."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.graph import Graph, start
from oddspot_export.preprocess.plan import Plan, Pose, fit_area
from oddspot_export.preprocess.resample import resample, strip_taps, untouched

SIDE = 80
MARGIN = 0.025  # round the largest part seen, as a share of its length


@dataclass(frozen=True)
class Located:
    """Tensors that say where the part is. Lengths are in the frame's pixels."""

    silhouette: str
    """[1, 1, h, w], 0 to 1."""
    centre: str
    """[1, 2]: x, y."""
    axes: str
    """[2, 2]: the part's long and short axis as rows."""
    positions: str
    """[2, h * w]: each cell of the silhouette along those axes, from the centre. Rows are far quicker than pairs."""


def cell_centres(plan: Plan, size: tuple[int, int]) -> Array:
    """[h * w, 2]: x and y, in the frame's pixels, of each cell of a grid over the frame."""
    y, x = np.indices(size) + 0.5
    return np.stack([x.ravel() * plan.frame.width / size[1], y.ravel() * plan.frame.height / size[0]], 1)


def silhouette_size(plan: Plan) -> tuple[int, int]:
    return fit_area(plan.frame.height, plan.frame.width, SIDE)


def locate(graph: Graph, image: str, plan: Plan, pose: Pose) -> Located:
    size = silhouette_size(plan)
    # A ramp, not a step: engines then agree on pixels at the edge.
    ramp = graph.Add(graph.Mul(_contrast(graph, image, plan), 2.5 / pose.contrast), -1.75)
    silhouette = graph.Clip(ramp, 0.0, 1.0)
    weights = graph.Add(silhouette, 1e-6)  # an empty frame gets the frame's own centre
    weights = graph.Div(weights, graph.ReduceSum(weights))
    centres = cell_centres(plan, size)
    centre = graph.MatMul(weights, centres)
    positions = graph.Sub(centres.T, graph.Reshape(centre, [2, 1]))
    if pose.turn:
        axis = _long_axis(graph, graph.Gemm(graph.Mul(positions, weights), positions, transB=1))
        along = graph.MatMul(axis, positions)
        skew = graph.ReduceSum(graph.Mul(graph.Mul(weights, along), graph.Mul(along, along)))
        axis = graph.Where(graph.Less(skew, 0.0), graph.Neg(axis), axis)  # the thin end points right
        axes = graph.Concat(axis, graph.MatMul(axis, [[0.0, 1.0], [-1.0, 0.0]]), axis=0)
        positions = graph.MatMul(axes, positions)
    else:
        axes = graph.tensor(np.eye(2))
    return Located(graph.Reshape(silhouette, [1, 1, *size]), centre, axes, positions)


def choose_pose(frames: Sequence[Array], plan: Plan, wanted: bool) -> Pose | None:
    """How to follow the part in these frames. Unless `wanted`, only a long part that turns is followed."""
    size = silhouette_size(plan)
    graph = Graph()
    image = graph.input("image", [1, *plan.frame.shape], plan.frame.dtype)
    engine = start(graph.model(contrast=(_contrast(graph, image, plan), [1, math.prod(size)])))
    contrasts = np.concatenate([engine.run({"image": frame[None]})["contrast"] for frame in frames])
    level = _otsu(contrasts)
    parts = contrasts > level
    areas = parts.mean(1)
    plain = np.median(parts[:, _border(size).ravel()].mean(1)) < 0.05
    distinct = 0.005 < np.median(areas) < 0.9 and np.quantile(parts.sum(1), 0.1) >= 8
    if wanted and not distinct:
        raise LayoutError("cannot locate the part: it must stand out from a plain background along the frame's edges")
    if not wanted and not (plain and distinct and areas.std() < 0.25 * areas.mean()):
        return None
    centres = cell_centres(plan, size)
    shown = parts.sum(1) >= 8
    pose = Pose(level, bool(plain) and _turns([centres[part] for part in parts[shown]]), Box(0, 0, 0, 0))
    if not (wanted or pose.turn):
        return None

    graph = Graph()
    found = locate(graph, graph.input("image", [1, *plan.frame.shape], plan.frame.dtype), plan, pose)
    engine = start(graph.model(positions=(found.positions, centres.T.shape)))
    extents = []
    for frame, part in zip(frames, parts, strict=True):
        if part.sum() >= 8:
            positions = engine.run({"image": frame[None]})["positions"].T[part]
            extents.append(np.quantile(positions, [0.002, 0.998], axis=0))  # past specks of dust
    low, high = np.quantile(extents, 0.05, axis=0)[0], np.quantile(extents, 0.95, axis=0)[1]
    margin = MARGIN * (high - low).max() + plan.frame.width / size[1]
    return pose._replace(box=Box(*np.round([*(low - margin), *(high - low + 2 * margin)]).astype(int).tolist()))


def _contrast(graph: Graph, image: str, plan: Plan) -> str:
    """[1, h * w]: how far each cell is from the colour along the frame's edges."""
    frame, size = plan.frame, silhouette_size(plan)
    rows, columns = strip_taps([Box(0, 0, frame.width, frame.height)], size)
    keep = np.ones(size) if plan.ignored is None else untouched(plan.ignored, rows, columns)
    border = (_border(size) * keep).reshape(-1, 1)
    if not border.any():
        raise LayoutError("cannot locate the part: the mask covers all of the frame's edges")
    small = resample(graph, image, frame.shape, rows, columns, 1 / (plan.levels[1] - plan.levels[0]))
    small = graph.Reshape(small, [frame.channels, -1])
    contrast = graph.ReduceMean(graph.Abs(graph.Sub(small, graph.MatMul(small, border / border.sum()))), [0])
    return contrast if plan.ignored is None else graph.Mul(contrast, keep.reshape(1, -1))


def _long_axis(graph: Graph, moments: str) -> str:
    """[1, 2]: the leading eigenvector of [[a, b], [b, c]], by whichever closed form is far from zero."""
    flat = graph.Reshape(moments, [1, 4])
    pair = graph.MatMul(flat, [[1.0, 0.0], [0.0, 1.0], [0.0, 1.0], [-1.0, 0.0]])  # a - c, 2b
    radius = graph.Add(graph.ReduceL2(pair), 1e-3)
    wide = graph.Add(pair, graph.Mul(radius, [1.0, 0.0]))
    tall = graph.Add(graph.MatMul(pair, [[0.0, -1.0], [1.0, 0.0]]), graph.Mul(radius, [0.0, 1.0]))
    axis = graph.Where(graph.Less(graph.Gather(pair, [0], axis=1), 0.0), tall, wide)
    return graph.Div(axis, graph.ReduceL2(axis))


def _turns(silhouettes: Sequence[Array]) -> bool:
    """Whether the part is long enough to have a direction, and that direction varies by more than about 15 degrees."""
    variances, axes = np.linalg.eigh([np.cov(points.T) for points in silhouettes])
    long = np.quantile(variances[:, 1] / (variances[:, 0] + 1e-9), 0.1) > 1.6**2
    doubled = (axes[:, 0, 1] + 1j * axes[:, 1, 1]) ** 2
    return bool(long and abs(doubled.mean()) < 0.87)


def _border(size: tuple[int, int]) -> Array:
    border = np.ones(size, bool)
    border[1:-1, 1:-1] = False
    return border


def _otsu(values: Array) -> float:
    """The level that best splits `values` in two."""
    counts, edges = np.histogram(values, 128)
    below, mass = np.cumsum(counts)[:-1], np.cumsum(counts * edges[1:])
    between = (mass[-1] * below / values.size - mass[:-1]) ** 2 / np.maximum(below * (values.size - below), 1)
    best = np.flatnonzero(between >= between.max() * (1 - 1e-9))
    return max(float(edges[1 + best[len(best) // 2]]), 1e-3)
