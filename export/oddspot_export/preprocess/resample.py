"""Resampling as gathers and small matrix products. Every pixel of the source counts, however far it is shrunk.

ONNX's antialiased `Resize` differs between the engines, and `AveragePool` on a large frame takes longer than the
network. Gathering whole rows is a plain memory copy on both.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.graph.builder import FLOAT, Graph

BAND = 4  # output lines that one product makes together...
MAX_BANDED_TAPS = 6  # ...unless each has more source lines than this: then the product would be mostly zeros
CHUNK = 1 << 20  # values made float at a time: they stay in the CPU's cache, and a large frame is never float whole
CROP_UNDER = 0.9  # of the width: a wider window saves less than the copy that crops it costs
ROUNDING = 1e-9  # a weight or a fraction of a line that is only float error
SPARSE_ROWS, SPARSE_COLUMNS = 5, 32  # the most source lines for one, where a plan does not read `every_pixel`
MAX_PERIOD = 27  # in values; past it the zeros in the product cost more than two transposes


class Taps(NamedTuple):
    """Output line `i` is the sum of the source lines `source[i]` times `weight[i]`."""

    source: Array
    weight: Array


def taps(starts: Sequence[int], length: int, count: int, most: int | None = None) -> Taps:
    """`count` lines from each span of `length` lines: an area average when shrinking, linear when enlarging."""
    step = length / count
    edges = np.arange(count)[:, None] * step
    if step <= 1:
        centres = np.clip(edges + step / 2 - 0.5, 0, length - 1)
        index = np.floor(centres) + np.arange(1 if step == 1 else 2)
        weight = 1 - np.abs(index - centres)
    elif most and step > most:  # evenly spaced lines stand for those between them
        index = np.floor(edges + (np.arange(most) + 0.5) * step / most)
        weight = np.full(index.shape, 1 / most)
    else:
        index = np.floor(edges + ROUNDING) + np.arange(math.ceil(step) + 1)
        weight = np.clip(np.minimum(index + 1, edges + step) - np.maximum(index, edges), 0, None) / step
    used = weight.max(0) > ROUNDING
    index = np.minimum(index[:, used], length - 1).astype(np.int32)
    return Taps(np.concatenate([index + start for start in starts]), np.tile(weight[:, used], (len(starts), 1)))


def strip_taps(boxes: Sequence[Box], size: tuple[int, int], every_pixel: bool) -> tuple[Taps, Taps]:
    """Row and column taps for equal boxes that lie side by side."""
    first = boxes[0]
    rows = taps([first.y], first.height, size[0], None if every_pixel else SPARSE_ROWS)
    return rows, taps([box.x for box in boxes], first.width, size[1], None if every_pixel else SPARSE_COLUMNS)


def resample(graph: Graph, image: str, shape: tuple[int, int, int], rows: Taps, columns: Taps, gain: float) -> str:
    """An integer [1, H, W, C] frame as float [1, C, rows, columns], times `gain`."""
    height, width, channels = shape
    x = graph.Reshape(image, [height, width * channels])
    left, right = int(columns.source.min()), int(columns.source.max()) + 1
    if right - left < CROP_UNDER * width:
        top, bottom = int(rows.source.min()), int(rows.source.max()) + 1
        x = graph.Slice(x, [top, left * channels], [bottom, right * channels])
        rows, columns = Taps(rows.source - top, rows.weight), Taps(columns.source - left, columns.weight)
        width = right - left
    # Rows first, before any transpose, while the pixels are still bytes.
    x = _mix_rows(graph, x, rows, gain, width * channels)
    return _mix_columns(graph, x, columns, (len(rows.source), width, channels))


def _mix_columns(graph: Graph, x: str, columns: Taps, shape: tuple[int, int, int]) -> str:
    """Apply taps to the columns of float pixels of this shape, and put the channels first."""
    height, width, channels = shape
    count = len(columns.source)
    period = count // math.gcd(count, width)
    block = _repeating(columns, width, period) if period * channels <= MAX_PERIOD else None
    if block is not None:  # one small product serves the whole frame, with no transpose of the wide rows
        x = graph.MatMul(graph.Reshape(x, [-1, block.shape[1] * channels]), np.kron(block.T, np.eye(channels)))
        return graph.Transpose(graph.Reshape(x, [1, height, count, channels]), perm=[0, 3, 1, 2])
    by_column = graph.Reshape(graph.Transpose(graph.Reshape(x, [height, -1]), perm=[1, 0]), [width, -1])
    index, weight = _banded(columns)
    mixed = graph.Reshape(graph.MatMul(weight, graph.Gather(by_column, index)), [count, -1])
    return graph.Reshape(graph.Transpose(mixed, perm=[1, 0]), [1, channels, height, count])


def _mix_rows(graph: Graph, x: str, rows: Taps, gain: float, length: int) -> str:
    """Apply taps to integer rows of `length` values."""
    index, weight = _banded(rows)
    chunks = np.array_split(np.arange(len(index)), min(len(index), math.ceil(index.size * length / CHUNK)))
    parts = [graph.MatMul(weight[some] * gain, graph.Cast(graph.Gather(x, index[some]), to=FLOAT)) for some in chunks]
    return graph.joined(parts)


def _banded(lines: Taps) -> tuple[Array, Array]:
    """Source lines, [bands, span], and their weights, [bands, lines of a band, span].

    Neighbours that share source lines are made together, so that each is read once.
    """
    band = math.gcd(len(lines.source), BAND)
    index = lines.source.reshape(-1, band, lines.source.shape[1])
    first = index.min((1, 2), keepdims=True)
    span = int((index - first).max()) + 1
    if span >= index[0].size or lines.source.shape[1] > MAX_BANDED_TAPS:
        return lines.source, lines.weight[:, None]
    weight = _dense(Taps((index - first).reshape(lines.source.shape), lines.weight), span).reshape(-1, band, span)
    return np.minimum(first[:, 0] + np.arange(span, dtype=np.int32), index.max()), weight


def _repeating(lines: Taps, length: int, period: int) -> Array | None:
    """The matrix that makes `period` output lines, if the taps are that matrix over and over along `length` lines."""
    step = length * period // len(lines.source)
    index = lines.source - np.arange(len(lines.source))[:, None] // period * step
    if ((index < 0) | (index >= step))[lines.weight > ROUNDING].any():
        return None
    blocks = _dense(Taps(index.clip(0, step - 1), lines.weight), step).reshape(-1, period, step)
    return blocks[0] if np.allclose(blocks, blocks[0]) else None


def _dense(lines: Taps, length: int) -> Array:
    matrix = np.zeros((len(lines.source), length))
    np.add.at(matrix, (np.arange(len(matrix))[:, None], lines.source), lines.weight)
    return matrix


def untouched(ignored: Array, rows: Taps, columns: Taps) -> Array:
    """1.0 for each output pixel that no ignored pixel contributes to."""
    by_row = np.asarray((ignored[rows.source] & (rows.weight > 0)[..., None]).any(1))
    return np.asarray(~(by_row[:, columns.source] & (columns.weight > 0)).any(2), np.float32)
