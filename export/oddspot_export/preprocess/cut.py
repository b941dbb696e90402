"""The graph from a frame to its views: [windows, 3, height, width] float, nominally 0 to 1."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from oddspot.metadata import Box
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.belt import strays
from oddspot_export.preprocess.glance import Ports, glance
from oddspot_export.preprocess.lines import Lines, read_lines
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.pose import Located, locate
from oddspot_export.preprocess.resample import resample, strip_taps, untouched
from oddspot_export.preprocess.tally import amount
from oddspot_export.preprocess.tone import tone

MASK_FILL = 0.5  # middle grey, which makes the faintest edge against most products
OVERSAMPLE = 1.5  # a warp interpolates once more, so its source is kept finer than the view
MAX_STEP = 1.9  # interpolation reaches every pixel at steps under 2, and a slight shrink costs more than it saves
SPARSE_SHRINK_UNDER = 0.7  # the same limit as a scale, where a plan does not read `every_pixel`


@dataclass(frozen=True)
class CutTensors:
    """The tensors that preprocessing gives."""

    views: tuple[str, ...]
    """For each network."""
    lines: Lines
    glance: Ports
    amount: str | None = None
    """[1, 1]: about how many loose parts there are."""
    located: Located | None = None
    stray: str | None = None
    """[1, 1, h, w]: whatever stands out from the background away from the located part."""


def cut(graph: Graph, plan: Plan) -> CutTensors:
    """Add the input `image` and all preprocessing to an empty graph."""
    image = graph.input("image", [1, *plan.frame.shape], plan.frame.dtype)
    located = stray = None
    if plan.pose:
        located = locate(graph, image, plan, plan.pose)
        stray = strays(graph, located, plan, plan.pose)
    raw = [_views(graph, image, each, located) for each in plan.apart]
    return CutTensors(
        tuple(tone(graph, views, plan) for views in raw),
        read_lines(graph, raw, [each.view for each in plan.apart]),
        glance(graph, image, plan, raw[0]),
        amount(graph, image, plan, plan.tally) if plan.tally else None,
        located,
        stray,
    )


def _views(graph: Graph, image: str, plan: Plan, located: Located | None) -> str:
    if plan.ring or located:
        return _warp(graph, image, plan, located)
    strips = [list(boxes) for _, boxes in groupby(plan.windows, lambda box: (box.y, box.height, box.width))]
    return graph.joined([_strip(graph, image, plan, boxes, plan.view) for boxes in strips])


def _strip(graph: Graph, image: str, plan: Plan, boxes: list[Box], size: tuple[int, int]) -> str:
    """[len(boxes), C, *size] from equal boxes that lie side by side."""
    rows, columns = strip_taps(boxes, size, plan.every_pixel)
    low, high = plan.levels
    x = resample(graph, image, plan.frame.shape, rows, columns, 1 / (high - low))
    if low:
        x = graph.Sub(x, low / (high - low))
    if plan.ignored is not None:
        x = graph.Where(untouched(plan.ignored, rows, columns) > 0, x, MASK_FILL)
    if len(boxes) == 1:
        return x
    return graph.Transpose(graph.Reshape(x, [-1, size[0], len(boxes), size[1]]), perm=[2, 0, 1, 3])


def _source_scale(plan: Plan) -> float:
    """How far the frame is shrunk before it is warped."""
    height, width = plan.view
    if not plan.every_pixel:
        scale = OVERSAMPLE * width / plan.windows[0].width
        return scale if scale < SPARSE_SHRINK_UNDER else 1.0
    # The longest step between two of the view's pixels, in the frame's. A ring's is along its outer edge.
    stretch = 2 * plan.ring.outer / (plan.ring.inner + plan.ring.outer) if plan.ring else 1
    step = max(max(stretch * box.width / width, box.height / height) for box in plan.windows)
    return 1.0 if step <= MAX_STEP else OVERSAMPLE / step


def _warp(graph: Graph, image: str, plan: Plan, located: Located | None) -> str:
    """The windows of an unwrapped ring or a located part."""
    frame, (height, width) = plan.frame, plan.view
    scale = _source_scale(plan)
    size = max(2, round(frame.height * scale)), max(2, round(frame.width * scale))
    source = _strip(graph, image, plan, [Box(0, 0, frame.width, frame.height)], size)

    boxes = np.array(plan.windows, float)[:, :, None, None, None]
    across = boxes[:, 0] + boxes[:, 2] * (np.arange(width)[:, None] + 0.5) / width  # [windows, 1, width, 1]
    down = boxes[:, 1] + boxes[:, 3] * (np.arange(height)[:, None, None] + 0.5) / height  # [windows, height, 1, 1]
    to_grid = np.array([2 / frame.width, 2 / frame.height])
    if plan.ring:
        grid = graph.tensor(plan.ring.place(across / plan.canvas[1], down / plan.canvas[0]) * to_grid - 1)
    elif located and plan.pose:
        points = np.concatenate(np.broadcast_arrays(across + plan.pose.box.x, down + plan.pose.box.y, 1), -1)
        affine = graph.Mul(graph.Concat(located.axes, located.centre, axis=0), to_grid)
        grid = graph.MatMul(points.reshape(-1, 3), graph.Sub(affine, [[0.0], [0.0], [1.0]]))
    views = graph.GridSample(source, graph.Reshape(grid, [1, -1, width, 2]), padding_mode="border")
    return graph.Transpose(graph.Reshape(views, [frame.channels, -1, height, width]), perm=[1, 0, 2, 3])
