"""Count loose parts on a belt. A network judges what is there, and each of four parts looks as good as one of five.

The parts' area is steady where they are alike in size, and their peaks can be counted where they are compact, even if
they touch. A mix of the two is wrong only where both are.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from oddspot.frames import Array
from oddspot_export.graph.builder import FLOAT, Graph
from oddspot_export.preprocess.plan import Plan, Tally
from oddspot_export.preprocess.silhouette import (
    border_of,
    contrast_of,
    for_each_frame,
    ramp_over,
    shrunk,
    silhouette_size,
    silhouettes,
)

# What a belt with parts on it looks like.
MAX_COVER, MAX_ON_BORDER = 0.6, 0.25  # shares of the frame, and of its edge
MIN_CELLS = 8  # of a part
CRUMB = 0.4  # of the usual part's area: anything smaller is none
MAX_CRUMBS = 0.15  # their share of all that stands out
STILL, MAX_STILL = 0.85, 0.5  # parts are loose unless this share of their cells is covered in that share of frames

OUTLINE = 0.35  # of the parts' own contrast, so that a dimmer lamp leaves their area as it is
MIN_LIGHT = 0.6  # of the usual contrast: or an empty belt's grain would be stretched into parts
SMOOTHING = 0.55  # in radii of a part: leaves each one peak, and two that touch still two
MIN_PEAK = 0.4  # of a smoothed silhouette, where a whole round part gives 0.8
TILT = 2e-6  # for each cell: breaks the ties of a symmetric part, and is over rounding
# The peaks' weight, by the share of the frames in which their number is the usual one.
PEAK_WEIGHTS = (0.95, 0.6), (0.7, 0.3)


def amount(graph: Graph, image: str, plan: Plan, tally: Tally) -> str:
    """[1, 1]: about how many parts there are."""
    area, peaks = _area_and_peaks(graph, _contrast(graph, image, plan), plan, tally)
    by_area = graph.Mul(area, (1 - tally.peak_weight) / tally.area)
    return graph.Add(by_area, graph.Mul(peaks, tally.peak_weight)) if tally.peak_weight else by_area


def choose_tally(frames: Sequence[Array], plan: Plan, tiled: bool) -> Tally | None:
    """None unless these show separate parts on a plain belt, of which the network would not miss one."""
    size = silhouette_size(plan)
    if plan.ignored is not None and plan.ignored[border_of(plan.ignored.shape)].mean() > MAX_ON_BORDER:
        return None
    marked = silhouettes(frames, plan)[0].reshape(-1, *size)
    if not 0 < marked.mean() < MAX_COVER or marked[:, border_of(size)].mean() > MAX_ON_BORDER:
        return None
    pieces = np.concatenate([np.bincount(ndimage.label(each)[0].ravel())[1:] for each in marked])
    area = float(np.median(pieces.repeat(pieces)))  # of the piece that the usual marked cell lies in
    parts = pieces[pieces > CRUMB * area]
    if area < MIN_CELLS or parts.sum() < (1 - MAX_CRUMBS) * pieces.sum():
        return None
    loose = marked[:, marked.mean(0) > STILL].sum() < MAX_STILL * marked.sum()
    if not tiled and not (loose and len(parts) > 1.5 * len(frames)):
        return None

    def typical(graph: Graph, image: str) -> str:
        return _typical(graph, _contrast(graph, image, plan))

    rough = Tally(float(np.median(for_each_frame(frames, plan, typical))), float(np.median(parts)), 0.0)

    def both(graph: Graph, image: str) -> str:
        return graph.Concat(*_area_and_peaks(graph, _contrast(graph, image, plan), plan, rough), axis=1)

    areas, peaks = np.concatenate(for_each_frame(frames, plan, both)).T
    count = np.median(peaks)
    if np.median(areas) > MAX_COVER * math.prod(size) or count < (1 if tiled else 2):
        return None
    weight = next((weight for steady, weight in PEAK_WEIGHTS if (peaks == count).mean() >= steady), 0.0)
    return Tally(rough.contrast, float(np.median(areas) / count), weight) if weight else rough


def _contrast(graph: Graph, image: str, plan: Plan) -> str:
    return contrast_of(graph, shrunk(graph, image, plan), plan)


def _typical(graph: Graph, contrast: str) -> str:
    """[1, 1]: the parts' contrast, as a mean in which the belt weighs next to nothing."""
    weights = graph.Mul(contrast, contrast)
    return graph.Div(graph.ReduceSum(graph.Mul(weights, contrast)), graph.Add(graph.ReduceSum(weights), 1e-9))


def _area_and_peaks(graph: Graph, contrast: str, plan: Plan, tally: Tally) -> tuple[str, str]:
    """Each [1, 1]."""
    size, radius = silhouette_size(plan), math.sqrt(tally.area / math.pi)
    relative = graph.Div(contrast, graph.Max(_typical(graph, contrast), MIN_LIGHT * tally.contrast))
    silhouette = ramp_over(graph, relative, OUTLINE)

    down, across = (ndimage.gaussian_filter1d(np.eye(side), SMOOTHING * radius, mode="constant") for side in size)
    smooth = graph.MatMul(graph.MatMul(down, graph.Reshape(silhouette, [1, 1, *size])), across)
    smooth = graph.Add(smooth, TILT * np.tensordot([math.pi, 1], np.indices(size), 1))
    reach = max(1, round(radius / 2))
    highest = graph.MaxPool(smooth, kernel_shape=[2 * reach + 1] * 2, pads=[reach] * 4)
    peaks = graph.Cast(graph.GreaterOrEqual(smooth, graph.Max(highest, MIN_PEAK)), to=FLOAT)
    return graph.ReduceSum(silhouette), graph.ReduceSum(graph.Reshape(peaks, [1, -1]))
