"""Which regions one network can learn together. A cap and a label each need their own; ten pockets share one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.errors import LayoutError
from oddspot_export.preprocess.cutter import Cutter, workers_for
from oddspot_export.preprocess.plan import Plan
from oddspot_export.shots import Shot, evenly

MAX_GROUPS = 8  # each has a network of its own in the file, and takes a training's time
MAX_UNLIKE = 1.25  # a group's windows are sized to one view, so sides that differ more would show other scales
FRAMES, CELLS, CELL_SIDE = 12, 4, 16  # regions are compared by a few frames, on a coarse grid
ALIKE = 0.06  # of the range of levels: further apart than uneven light puts two pockets


def group_regions(shots: Sequence[Shot], plan: Plan, boxes: Sequence[Box], windows: Sequence[Box]) -> list[list[int]]:
    """The numbers of the regions in each group, given each one's box and one of its windows."""
    sizes = np.array([window[2:] for window in windows])
    same_size = (sizes[:, None] <= MAX_UNLIKE * sizes).all(2)
    same_size &= same_size.T
    if len(by_size := _groups(same_size)) > MAX_GROUPS:
        raise LayoutError(
            f"the regions come in {len(by_size)} different sizes, over the limit of {MAX_GROUPS}: give those that show "
            "the same thing the same size"
        )
    looks = _looks(shots, plan, boxes)
    apart = np.sqrt(np.square(looks[:, None] - looks).mean(2))
    by_both = _groups(same_size & (apart < ALIKE))
    return by_both if len(by_both) <= MAX_GROUPS else by_size


def _groups(alike: Array) -> list[list[int]]:
    """Each region joins the first group whose members are all like it."""
    groups: list[list[int]] = []
    for region, others in enumerate(alike):
        group = next((group for group in groups if others[group].all()), None)
        if group is None:
            groups.append(group := [])
        group.append(region)
    return groups


def _looks(shots: Sequence[Shot], plan: Plan, boxes: Sequence[Box]) -> Array:
    """A row for each region: the usual colour of each cell, and how busy it is."""
    cutter = Cutter(replace(plan, windows=tuple(boxes), view=(CELLS * CELL_SIDE,) * 2))

    def look(shot: Shot) -> Array:
        cells = cutter.read(shot).views.reshape(len(boxes), 3, CELLS, CELL_SIDE, CELLS, CELL_SIDE)
        return np.hstack([cells.mean((3, 5)), cells.std((3, 5))]).reshape(len(boxes), -1)

    return np.asarray(np.median(list(parallel_map(look, evenly(shots, FRAMES), workers_for(plan.frame))), 0))
