"""A few lines of each view, which show the guards whether the camera is alive and anything is in sight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspot_export.graph.builder import Graph

LINES = 8  # of each view
RUN = 8  # pixels of a line that are averaged, so that a belt's grain does not pass for goods


@dataclass(frozen=True)
class Lines:
    contrast: str
    """[windows, LINES]: the range of grey along each."""
    levels: str
    """[windows, LINES]: its highest level."""
    ground: str
    """[]: the mean level at the lines' ends, where the belt shows if anywhere."""
    presence: str
    """[]: the standard deviation of the levels along all lines, which an empty belt lacks."""


def read_lines(graph: Graph, views: Sequence[str], sizes: Sequence[tuple[int, int]]) -> Lines:
    """From the views of each network, and their sizes."""
    rows = [(2 * np.arange(LINES) + 1) * height // (2 * LINES) for height, _ in sizes]
    lines = [graph.Gather(each, some, axis=2) for each, some in zip(views, rows, strict=True)]
    highest = graph.joined([graph.ReduceMax(each, [3], keepdims=0) for each in lines])
    lowest = graph.joined([graph.ReduceMin(each, [3], keepdims=0) for each in lines])
    ends = graph.joined([graph.ReduceMax(graph.Gather(each, [0, -1], axis=3), [1]) for each in lines])
    presences = [_presence(graph, each, width) for each, (_, width) in zip(lines, sizes, strict=True)]
    return Lines(
        graph.ReduceMax(graph.Sub(highest, lowest), [1], keepdims=0),
        graph.ReduceMax(highest, [1], keepdims=0),
        graph.ReduceMean(ends, keepdims=0),
        graph.Mean(*presences) if len(presences) > 1 else presences[0],
    )


def _presence(graph: Graph, lines: str, width: int) -> str:
    runs = np.equal.outer(np.arange(width) // RUN, np.arange(-(-width // RUN)))
    levels = graph.MatMul(lines, runs / runs.sum(0))
    offsets = graph.Sub(levels, graph.ReduceMean(levels, [0, 2, 3]))
    return graph.Sqrt(graph.ReduceMean(graph.Mul(offsets, offsets), keepdims=0))
