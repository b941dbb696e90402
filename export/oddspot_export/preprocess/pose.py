"""Find a part on a plain background, and the way that it points, from the moments of its silhouette."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.graph import Graph, start
from oddspot_export.preprocess.plan import Plan, Pose, fit_area
from oddspot_export.preprocess.resample import Taps, resample, strip_taps, untouched

SIDE = 80
MARGIN = 0.025  # round the largest part seen, as a share of its length
BELT_REACH = 2.0  # in cells: how far round a cell the belt's own level is taken. Further, and shadows become marks
MIN_DEBRIS = 0.035  # the faintest debris that counts, about 9 of 255 grey levels
DEBRIS_OVER_BELT = 1.5  # and how many times the strongest mark on a usual good frame's belt it must be


@dataclass(frozen=True)
class Located:
    """Tensors that say where the part is. Lengths are in the frame's pixels."""

    cells: str
    """[channels, h * w]: the frame, shrunk."""
    silhouette: str
    """[1, h * w], 0 to 1."""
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
    cells = _shrunk(graph, image, plan)
    silhouette = _over(graph, _contrast(graph, cells, plan), pose.contrast)
    # A part that lands a thousandth of a pixel elsewhere changes a sharp model's score, and engines add up in different
    # orders. So no sum holds terms that vanish beside its total: the belt weighs exactly nothing, and the centre is
    # corrected by a second sum, of offsets that cancel.
    weights = graph.Div(silhouette, graph.Max(graph.ReduceSum(silhouette), 1e-3))
    centres, centre = cell_centres(plan, size).T, graph.tensor([[plan.frame.width / 2], [plan.frame.height / 2]])
    for _ in range(2):
        centre = graph.Add(centre, _total(graph, graph.Mul(graph.Sub(centres, centre), weights), size))
    positions = graph.Sub(centres, centre)
    if pose.turn:
        weighted = graph.Mul(positions, weights)
        products = graph.Mul(graph.Gather(weighted, [0, 0, 1, 1]), graph.Gather(positions, [0, 1, 0, 1]))
        axis = _long_axis(graph, _total(graph, products, size))
        along = graph.MatMul(axis, positions)
        skew = graph.ReduceSum(graph.Mul(graph.Mul(weights, along), graph.Mul(along, along)))
        axis = graph.Where(graph.Less(skew, 0.0), graph.Neg(axis), axis)  # the thin end points right
        axes = graph.Concat(axis, graph.MatMul(axis, [[0.0, 1.0], [-1.0, 0.0]]), axis=0)
        positions = graph.MatMul(axes, positions)
    else:
        axes = graph.tensor(np.eye(2))
    return Located(cells, silhouette, graph.Reshape(centre, [1, 2]), axes, positions)


def strays(graph: Graph, located: Located, plan: Plan, pose: Pose) -> str:
    """[1, 1, h, w], 0 to 1: whatever lies on the belt, outside the box that the network sees."""
    outside = _outside(graph, located, pose.box)
    marked = located.silhouette
    if pose.debris is not None:
        marked = graph.Max(marked, _over(graph, _belt_marks(graph, located, outside, plan), pose.debris))
    return graph.Reshape(graph.Mul(marked, outside), [1, 1, *silhouette_size(plan)])


def choose_pose(frames: Sequence[Array], plan: Plan, wanted: bool) -> Pose | None:
    """How to follow the part in these frames. Unless `wanted`, only a long part that turns is followed."""
    size = silhouette_size(plan)
    parts, level = silhouettes(frames, plan)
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

    frames = list(compress(frames, shown))
    pose = pose._replace(box=_box(frames, parts[shown], plan, pose))
    return pose._replace(debris=_debris_level(frames, plan, pose))


def silhouettes(frames: Sequence[Array], plan: Plan) -> tuple[Array, float]:
    """[frames, h * w]: the cells that stand out from the colour along the frame's edges; and from what contrast."""
    contrasts = np.concatenate(
        _run(frames, plan, lambda graph, image: _contrast(graph, _shrunk(graph, image, plan), plan))
    )
    level = _otsu(contrasts)
    return contrasts > level, level


def _box(frames: Sequence[Array], parts: Array, plan: Plan, pose: Pose) -> Box:
    """The box that holds the part in nearly every frame."""
    located = _run(frames, plan, lambda graph, image: locate(graph, image, plan, pose).positions)
    # Quantiles, to look past specks of dust.
    extents = [np.quantile(each.T[part], [0.002, 0.998], axis=0) for each, part in zip(located, parts, strict=True)]
    low, high = np.quantile(extents, 0.05, axis=0)[0], np.quantile(extents, 0.95, axis=0)[1]
    margin = MARGIN * (high - low).max() + plan.frame.width / silhouette_size(plan)[1]
    return Box(*np.round([*(low - margin), *(high - low + 2 * margin)]).astype(int).tolist())


def _debris_level(frames: Sequence[Array], plan: Plan, pose: Pose) -> float:
    def marks(graph: Graph, image: str) -> str:
        located = locate(graph, image, plan, pose)
        return _belt_marks(graph, located, _outside(graph, located, pose.box), plan)

    strongest = np.median([each.max() for each in _run(frames, plan, marks)])
    return round(max(MIN_DEBRIS, DEBRIS_OVER_BELT * float(strongest)), 4)


def _run(frames: Sequence[Array], plan: Plan, nodes: Callable[[Graph, str], str]) -> list[Array]:
    """For each frame, the [rows, h * w] tensor that `nodes` makes of it."""
    graph = Graph()
    value = nodes(graph, graph.input("image", [1, *plan.frame.shape], plan.frame.dtype))
    engine = start(graph.model(value=(value, [-1, math.prod(silhouette_size(plan))])))
    return [engine.run({"image": frame[None]})["value"] for frame in frames]


def _shrunk(graph: Graph, image: str, plan: Plan) -> str:
    small = resample(graph, image, plan.frame.shape, *_taps(plan), 1 / (plan.levels[1] - plan.levels[0]))
    return graph.Reshape(small, [plan.frame.channels, -1])


def _taps(plan: Plan) -> tuple[Taps, Taps]:
    return strip_taps([Box(0, 0, plan.frame.width, plan.frame.height)], silhouette_size(plan))


def _unmasked(plan: Plan) -> Array:
    """[1, h * w]: 1 for each cell that the mask leaves whole."""
    keep = np.ones(silhouette_size(plan)) if plan.ignored is None else untouched(plan.ignored, *_taps(plan))
    return keep.reshape(1, -1)


def _contrast(graph: Graph, cells: str, plan: Plan) -> str:
    """[1, h * w]: how far each cell is from the colour along the frame's edges."""
    keep = _unmasked(plan)
    border = _border(silhouette_size(plan)).reshape(-1, 1) * keep.T
    if not border.any():
        raise LayoutError("cannot locate the part: the mask covers all of the frame's edges")
    contrast = graph.ReduceMean(graph.Abs(graph.Sub(cells, graph.MatMul(cells, border / border.sum()))), [0])
    return contrast if plan.ignored is None else graph.Mul(contrast, keep)


def _belt_marks(graph: Graph, located: Located, outside: str, plan: Plan) -> str:
    """[1, h * w]: how far each cell outside the box is from the belt round it, so that uneven light is no mark."""
    size = silhouette_size(plan)
    belt = outside if plan.ignored is None else graph.Mul(outside, _unmasked(plan))
    both = graph.Reshape(graph.Concat(graph.Mul(located.cells, belt), belt, axis=0), [-1, *size])
    down, across = (np.exp(-0.5 * (np.subtract(*np.indices((n, n))) / BELT_REACH) ** 2).round(4) for n in size)
    sums = graph.Reshape(graph.MatMul(graph.MatMul(down, both), across), [plan.frame.channels + 1, -1])
    level = graph.Div(graph.Slice(sums, [0], [-1]), graph.Max(graph.Gather(sums, [-1]), 1e-3))
    return graph.Mul(graph.ReduceMax(graph.Abs(graph.Sub(located.cells, level)), [0]), belt)


def _outside(graph: Graph, located: Located, box: Box) -> str:
    """[1, h * w]: 0 for cells in the box, rising to 1 over the first pixel beyond it."""
    middle, half = [[box.x + box.width / 2], [box.y + box.height / 2]], [[box.width / 2], [box.height / 2]]
    beyond = graph.ReduceMax(graph.Sub(graph.Abs(graph.Sub(located.positions, middle)), half), [0])
    return graph.Clip(beyond, 0.0, 1.0)


def _over(graph: Graph, values: str, level: float) -> str:
    """0 under 0.7 times `level` and 1 over 1.1 times. A ramp, not a step, so that engines agree on cells near it."""
    return graph.Clip(graph.Add(graph.Mul(values, 2.5 / level), -1.75), 0.0, 1.0)


def _total(graph: Graph, rows: str, size: tuple[int, int]) -> str:
    """[n, 1]: the sum of each of [n, h * w], line by line, which rounds far less than one long sum."""
    return graph.ReduceSum(graph.ReduceSum(graph.Reshape(rows, [-1, *size]), [2], keepdims=0), [1])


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
