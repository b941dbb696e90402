"""Watch the belt round a followed part, which the network does not see."""

from collections.abc import Sequence

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.plan import Plan, Pose
from oddspot_export.preprocess.pose import Located, locate
from oddspot_export.preprocess.silhouette import for_each_frame, ramp_over, silhouette_size, unmasked

BELT_REACH = 2.0  # in cells: how far round a cell the belt's own level is taken. Further, and shadows become marks
MIN_DEBRIS = 0.035  # the faintest debris that counts, about 9 of 255 grey levels
DEBRIS_OVER_BELT = 1.5  # and how many times the strongest mark on a usual good frame's belt it must be


def strays(graph: Graph, located: Located, plan: Plan, pose: Pose) -> str:
    """[1, 1, h, w], 0 to 1: whatever lies on the belt, outside the box that the network sees."""
    outside = _outside(graph, located, pose.box)
    marked = located.silhouette
    if pose.debris is not None:
        marked = graph.Max(marked, ramp_over(graph, _marks(graph, located, outside, plan), pose.debris))
    return graph.Reshape(graph.Mul(marked, outside), [1, 1, *silhouette_size(plan)])


def debris_level(frames: Sequence[Array], plan: Plan, pose: Pose) -> float:
    """How strong a mark must be to stand out from the dust on these good frames."""

    def marks(graph: Graph, image: str) -> str:
        located = locate(graph, image, plan, pose)
        return _marks(graph, located, _outside(graph, located, pose.box), plan)

    strongest = np.median([each.max() for each in for_each_frame(frames, plan, marks)])
    return round(max(MIN_DEBRIS, DEBRIS_OVER_BELT * float(strongest)), 4)


def _marks(graph: Graph, located: Located, outside: str, plan: Plan) -> str:
    """[1, h * w]: how far each cell outside the box is from the belt round it, so that uneven light is no mark."""
    size = silhouette_size(plan)
    belt = outside if plan.ignored is None else graph.Mul(outside, unmasked(plan))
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
