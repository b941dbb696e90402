"""Which frames show the same part, judged by their content alone."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy

from oddspot.frames import Array
from oddspot_zoo.recipes.fast.head import whitener
from oddspot_zoo.recipes.fast.recipe import split
from oddspot_zoo.samples import Example

MAX_VALUES = 16_000_000  # compared over all frames: past this, evenly spaced cells stand for the others
# Distances are shares of the median distance between two frames.
SAME = 0.5  # under this, a second shot adds nothing to the first
NEAR = 0.6  # a chain of shots with links this short is one part on the move
GAP = 1.1  # so is a cluster whose nearest outsider is this many times as far as its own longest link
TIGHT = 0.68  # so is one of any size, if no two of its frames are further apart than this share of the way out
MAX_SHARE = 0.25  # a chain with more of the frames is how the product varies
# For frames that all show one part, in shares of the range of levels.
STILL = 0.3 / 255  # a block varies no more than this from frame to frame...
SHAPED = 4 / 255  # ...although the picture has edges this strong


def look_alikes(examples: Sequence[Example]) -> tuple[Array, Array]:
    """For each frame, the first frame of its part; and the frame that stands for it, itself unless it is a repeat."""
    count = len(examples)
    if _one_scene(examples):
        return np.zeros(count, int), np.zeros(count, int)
    distances = _distances(examples)
    parts, stand_ins = _parts(distances), np.arange(count)
    for frame in range(count):
        earlier = np.flatnonzero((distances[frame, :frame] < SAME) & (stand_ins[:frame] == np.arange(frame)))
        stand_ins[frame] = earlier[0] if len(earlier) else frame
    return parts, stand_ins


def _distances(examples: Sequence[Example]) -> Array:
    """[frames, frames]. Whitening leaves light and pose a few directions, and a part's own detail all the others."""
    windows, channels, cells = split(examples[0].samples[: examples[0].windows]).coarse.shape
    step = math.ceil(len(examples) * windows * channels * cells / MAX_VALUES)
    window, cell = np.divmod(np.arange(0, windows * cells, step), cells)
    x = np.stack([split(example.samples[:windows]).coarse[window, :, cell].T for example in examples])
    x -= x.mean(0)
    x = (whitener(x) @ x).reshape(len(x), -1)
    gram = x @ x.T
    distances = np.sqrt(np.maximum(np.add.outer(np.diag(gram), np.diag(gram)) - 2 * gram, 0))
    np.fill_diagonal(distances, 0)
    # The floor serves a folder that is mostly copies of one image.
    usual = max(np.median(distances[np.triu_indices(len(x), 1)]), 0.01 * distances.max(), 1e-6)
    return np.asarray(distances / usual)


def _parts(distances: Array) -> Array:
    """Join frames link by link, shortest first. The largest clusters that stand apart are the parts."""
    count = len(distances)
    parts = np.arange(count)
    clusters = {frame: ([frame], 0.0, 0.0) for frame in range(count)}  # its frames, longest link and diameter
    links = hierarchy.linkage(distances[np.triu_indices(count, 1)], "single")
    for number, (*pair, length, _) in enumerate(links, count):
        first, second = (clusters.pop(int(side)) for side in pair)
        for frames, longest, diameter in (first, second):
            chained = len(frames) <= MAX_SHARE * count and (longest < NEAR or length > GAP * longest)
            if chained or diameter < max(SAME, min(TIGHT * length, TIGHT)):
                parts[frames] = min(frames)
        diameter = max(first[2], second[2], distances[np.ix_(first[0], second[0])].max())
        clusters[number] = first[0] + second[0], length, diameter
    return parts


def _one_scene(examples: Sequence[Example]) -> bool:
    """Whether the frames differ by sensor noise and flicker alone. Distances relative to each other cannot tell."""
    windows = min(examples[0].windows, 16)
    levels = np.stack([split(example.samples[:windows]).levels for example in examples[:100]]) / 2
    picture = levels.mean(0).ravel()
    changes = levels.reshape(len(levels), -1) - picture
    light = np.stack([np.ones_like(picture), picture, picture**2], 1)
    variation = (changes.T - light @ np.linalg.lstsq(light, changes.T)[0]).std()
    edges = np.diff(split(examples[0].samples[:windows]).levels).std() / 2
    return bool(variation < 1e-5 or (variation < STILL and edges > SHAPED))
