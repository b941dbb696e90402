"""Find a part on a plain background, and the way that it points, from the moments of its silhouette."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.plan import Plan, Pose
from oddspot_export.preprocess.silhouette import (
    border_of,
    cell_centres,
    contrast_of,
    for_each_frame,
    ramp_over,
    shrunk,
    silhouette_size,
    silhouettes,
)

MARGIN = 0.025  # round the largest part seen, as a share of its length
TINY = 1e-3  # keeps a division finite on an empty frame
# When a part can be followed. Areas are shares of the frame.
MIN_AREA, MAX_AREA = 0.005, 0.9  # less is dust; more leaves no background to stand out from
MIN_CELLS = 8  # a silhouette of fewer has no reliable direction
PLAIN_BORDER = 0.05  # on a plain background, less of the frame's edge than this stands out
STEADY_AREA = 0.25  # one rigid part's area varies by less than this share, unlike a heap or a texture
USUAL = 0.1  # what a rule asks of the frames, all but this share of them must meet
ELONGATED = 1.6  # length over breadth: a rounder part's long axis is set by noise
ALIGNED = 0.87  # the mean of its doubled directions, where they spread by about 15 degrees
# The box looks past this share of a silhouette's cells, which may be dust, and of the frames, which may be odd.
DUST_CELLS, ODD_FRAMES = 0.002, 0.05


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


def locate(graph: Graph, image: str, plan: Plan, pose: Pose) -> Located:
    size = silhouette_size(plan)
    cells = shrunk(graph, image, plan)
    silhouette = ramp_over(graph, contrast_of(graph, cells, plan), pose.contrast)
    # A part that lands a thousandth of a pixel elsewhere changes a sharp model's score, and engines add up in different
    # orders. So no sum holds terms that vanish beside its total: the belt weighs exactly nothing, and the centre is
    # corrected by a second sum, of offsets that cancel.
    weights = graph.Div(silhouette, graph.Max(graph.ReduceSum(silhouette), TINY))
    centres, centre = cell_centres(plan, size).T, graph.tensor([[plan.frame.width / 2], [plan.frame.height / 2]])
    for _ in range(2):
        centre = graph.Add(centre, _total(graph, graph.Mul(graph.Sub(centres, centre), weights), size))
    positions = graph.Sub(centres, centre)
    if pose.turn:
        axes = _axes(graph, positions, weights, size)
        positions = graph.MatMul(axes, positions)
    else:
        axes = graph.tensor(np.eye(2))
    return Located(cells, silhouette, graph.Reshape(centre, [1, 2]), axes, positions)


def choose_pose(frames: Sequence[Array], plan: Plan, wanted: bool) -> Pose | None:
    """How to follow the part in these frames. Unless `wanted`, only a long part that turns is followed."""
    size = silhouette_size(plan)
    parts, level = silhouettes(frames, plan)
    areas = parts.mean(1)
    plain = np.median(parts[:, border_of(size).ravel()].mean(1)) < PLAIN_BORDER
    distinct = MIN_AREA < np.median(areas) < MAX_AREA and np.quantile(parts.sum(1), USUAL) >= MIN_CELLS
    if wanted and not distinct:
        raise LayoutError("cannot locate the part: it must stand out from a plain background along the frame's edges")
    if not wanted and not (plain and distinct and areas.std() < STEADY_AREA * areas.mean()):
        return None
    centres = cell_centres(plan, size)
    shown = parts.sum(1) >= MIN_CELLS
    pose = Pose(level, bool(plain) and _turns([centres[part] for part in parts[shown]]), Box(0, 0, 0, 0))
    if not (wanted or pose.turn):
        return None

    return pose._replace(box=_box(list(compress(frames, shown)), parts[shown], plan, pose))


def _box(frames: Sequence[Array], parts: Array, plan: Plan, pose: Pose) -> Box:
    """The box that holds the part in nearly every frame."""
    located = for_each_frame(frames, plan, lambda graph, image: locate(graph, image, plan, pose).positions)
    ends = [DUST_CELLS, 1 - DUST_CELLS]
    extents = [np.quantile(each.T[part], ends, axis=0) for each, part in zip(located, parts, strict=True)]
    low, high = np.quantile(extents, ODD_FRAMES, axis=0)[0], np.quantile(extents, 1 - ODD_FRAMES, axis=0)[1]
    margin = MARGIN * (high - low).max() + plan.frame.width / silhouette_size(plan)[1]
    return Box(*np.round([*(low - margin), *(high - low + 2 * margin)]).astype(int).tolist())


def _axes(graph: Graph, offsets: str, weights: str, size: tuple[int, int]) -> str:
    """[2, 2]: the long axis from the second moments, turned by the third so that the thin end points right."""
    weighted = graph.Mul(offsets, weights)
    products = graph.Mul(graph.Gather(weighted, [0, 0, 1, 1]), graph.Gather(offsets, [0, 1, 0, 1]))  # xx, xy, yx, yy
    axis = _long_axis(graph, _total(graph, products, size))
    along = graph.MatMul(axis, offsets)
    skew = graph.ReduceSum(graph.Mul(graph.Mul(weights, along), graph.Mul(along, along)))
    axis = graph.Where(graph.Less(skew, 0.0), graph.Neg(axis), axis)
    quarter_turn = [[0.0, 1.0], [-1.0, 0.0]]
    return graph.Concat(axis, graph.MatMul(axis, quarter_turn), axis=0)


def _total(graph: Graph, rows: str, size: tuple[int, int]) -> str:
    """[n, 1]: the sum of each of [n, h * w], line by line, which rounds far less than one long sum."""
    return graph.ReduceSum(graph.ReduceSum(graph.Reshape(rows, [-1, *size]), [2], keepdims=0), [1])


def _long_axis(graph: Graph, moments: str) -> str:
    """[1, 2]: the leading eigenvector of [[a, b], [b, c]], by whichever closed form is far from zero."""
    flat = graph.Reshape(moments, [1, 4])
    pair = graph.MatMul(flat, [[1.0, 0.0], [0.0, 1.0], [0.0, 1.0], [-1.0, 0.0]])  # a - c, 2b
    radius = graph.Add(graph.ReduceL2(pair), TINY)
    wide = graph.Add(pair, graph.Mul(radius, [1.0, 0.0]))
    tall = graph.Add(graph.MatMul(pair, [[0.0, -1.0], [1.0, 0.0]]), graph.Mul(radius, [0.0, 1.0]))
    axis = graph.Where(graph.Less(graph.Gather(pair, [0], axis=1), 0.0), tall, wide)
    return graph.Div(axis, graph.ReduceL2(axis))


def _turns(silhouettes: Sequence[Array]) -> bool:
    """Whether the part is long enough to have a direction, and that direction varies."""
    variances, axes = np.linalg.eigh([np.cov(points.T) for points in silhouettes])
    long = np.quantile(variances[:, 1] / (variances[:, 0] + 1e-9), USUAL) > ELONGATED**2
    doubled = (axes[:, 0, 1] + 1j * axes[:, 1, 1]) ** 2  # an axis and its opposite are one direction
    return bool(long and abs(doubled.mean()) < ALIGNED)
