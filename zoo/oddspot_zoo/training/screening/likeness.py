"""Which frames show the same part, judged by their content alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import as_cells, whitener
from oddspot_zoo.recipes.features import BLOCKS, SMOOTH
from oddspot_zoo.training.learner import Example

MAX_VALUES = 16_000_000  # compared over all frames: past this, evenly spaced cells stand for the others
# Distances are shares of the median distance between two frames.
SAME = 0.5  # under this, a second shot adds nothing to the first
NEAR = 0.6  # a chain of shots with links this short is one part on the move
GAP = 1.1  # so is a cluster whose nearest outsider is this many times as far as its own longest link
TIGHT = 0.68  # so is one of any size, if no two of its frames are further apart than this share of the way out
MAX_SHARE = 0.25  # a chain with more of the frames is how the product varies
MIN_USUAL = 0.01  # of the longest distance: the median of a folder that is mostly copies of one image is nothing
# For frames that all show one part, in shares of the range of levels.
STILL = 0.3 / 255  # a block varies no more than this from frame to frame...
SHAPED = 4 / 255  # ...although the picture has edges this strong
IDENTICAL = 1e-5  # rounding
SCENE_FRAMES, SCENE_WINDOWS = 100, 16  # enough to tell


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
    windows, channels, cells = as_cells(examples[0].original[SMOOTH]).shape
    step = math.ceil(len(examples) * windows * channels * cells / MAX_VALUES)
    window, cell = np.divmod(np.arange(0, windows * cells, step), cells)
    x = np.stack([as_cells(example.original[SMOOTH])[window, :, cell].T for example in examples])
    x -= x.mean(0)
    x = (whitener(x) @ x).reshape(len(x), -1)
    gram = x @ x.T
    distances = np.sqrt(np.maximum(np.add.outer(np.diag(gram), np.diag(gram)) - 2 * gram, 0))
    np.fill_diagonal(distances, 0)
    usual = max(np.median(distances[np.triu_indices(len(x), 1)]), MIN_USUAL * distances.max(), 1e-6)
    return np.asarray(distances / usual)


class _Cluster(NamedTuple):
    frames: list[int]
    longest_link: float = 0.0
    diameter: float = 0.0

    def is_one_part(self, gap: float, total: int) -> bool:
        """Given how far its nearest outsider is: a part that moves leaves a chain of shots, one at rest a knot."""
        linked = self.longest_link < NEAR or gap > GAP * self.longest_link
        chain = linked and len(self.frames) <= MAX_SHARE * total
        knot = self.diameter < max(SAME, TIGHT * min(gap, 1))
        return chain or knot


def _parts(distances: Array) -> Array:
    """Join frames link by link, shortest first. The largest clusters that stand apart are the parts."""
    count = len(distances)
    parts, clusters = np.arange(count), {frame: _Cluster([frame]) for frame in range(count)}
    links = hierarchy.linkage(distances[np.triu_indices(count, 1)], "single")
    for number, (*pair, length, _) in enumerate(links, count):
        first, second = (clusters.pop(int(side)) for side in pair)
        for cluster in (first, second):
            if cluster.is_one_part(length, count):
                parts[cluster.frames] = min(cluster.frames)
        diameter = max(first.diameter, second.diameter, distances[np.ix_(first.frames, second.frames)].max())
        clusters[number] = _Cluster(first.frames + second.frames, length, diameter)
    return parts


def _one_scene(examples: Sequence[Example]) -> bool:
    """Whether the frames differ by sensor noise and flicker alone. Distances relative to each other cannot tell."""
    some = slice(SCENE_WINDOWS)
    levels = np.stack([as_cells(example.original.take(some)[BLOCKS]) for example in examples[:SCENE_FRAMES]])
    picture = levels.mean(0).ravel()
    changes = levels.reshape(len(levels), -1) - picture
    light = np.stack([np.ones_like(picture), picture - 0.5, (picture - 0.5) ** 2], 1)  # offset, gain and gamma
    variation = (changes.T - light @ np.linalg.lstsq(light, changes.T)[0]).std()
    edges = np.diff(levels[0]).std()
    return bool(variation < IDENTICAL or (variation < STILL and edges > SHAPED))
