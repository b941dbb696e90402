"""The nodes that give `oddspot.Watch` its readings: a thumbnail of the frame, and how much detail it has."""

import numpy as np

from oddspot.drift import PATCHES, SIDE
from oddspot.frames import Array
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.resample import resample, taps

ROWS = 2 * SIDE  # no verdict depends on these readings, so they may skip the others
COLUMNS, MOST_TAPS = 176, 4  # where there is no view of the whole frame to take them from
FINE, COARSE = 1, 4  # in pixels: how far apart the three that measure detail lie
SAMPLED_ROWS, SAMPLES = 16, 64  # for detail, and places along each

type Ports = dict[str, tuple[str, list[int]]]


def glance(graph: Graph, image: str, plan: Plan, view: str) -> Ports:
    """`view` is the first window's, before any change of tone."""
    height, width, channels = plan.frame.shape
    if plan.is_plain:
        rows, width = graph.Gather(view, (2 * np.arange(ROWS) + 1) * plan.view[0] // (2 * ROWS), axis=2), plan.view[1]
    else:
        lines = taps([0], height, ROWS, 1), taps([0], width, COLUMNS, MOST_TAPS)
        rows, width = resample(graph, image, plan.frame.shape, *lines, 1 / plan.levels[1]), COLUMNS
    rows = graph.Reshape(rows, [channels, ROWS, width])
    thumbnail = graph.MatMul(_means(ROWS, SIDE), graph.MatMul(rows, _means(width, SIDE).T))

    some = channels // 2 * ROWS + np.arange(0, ROWS, ROWS // SAMPLED_ROWS)  # of the green, if there are colours
    green = graph.Gather(graph.Reshape(rows, [-1, width]), some)
    bends = graph.Abs(graph.MatMul(green, np.stack([_bends(width, FINE), _bends(width, COARSE)])))
    detail = graph.MatMul(graph.MatMul(_means(SAMPLED_ROWS, PATCHES), bends), _means(SAMPLES, PATCHES).T)
    return {"thumbnail": (thumbnail, [channels, SIDE, SIDE]), "detail": (detail, [2, PATCHES, PATCHES])}


def _means(length: int, count: int) -> Array:
    """[count, length]: averages a line over equal stretches."""
    return np.eye(length).repeat(count, 0).reshape(count, length, length).mean(1)


def _bends(width: int, step: int) -> Array:
    """[width, SAMPLES]: second differences at evenly spaced places."""
    places, unit = np.linspace(COARSE, width - 1 - COARSE, SAMPLES).round().astype(int), np.eye(width)
    left, middle, right = (unit[:, (places + offset).clip(0, width - 1)] for offset in (-step, 0, step))
    return np.asarray(left - 2 * middle + right)
