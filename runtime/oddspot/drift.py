"""How a camera's picture differs from the one that training saw: in brightness, colour, focus and position.

A drift changes the whole picture, and a defect only some of it. So a change counts as far as two thirds of the picture
agree on it.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddspot.frames import Array

SIDE, PATCHES = 32, 4  # of the thumbnail, and of the grid of detail: part of the file format
BLOCK = 8  # frames that are averaged, so that what is particular to one part fades
DARK, CLIPPED = 0.04, 0.97  # cells past these levels do not follow the lamp
MIN_LIT = 0.05  # the share of cells that must, or all are used
REACH = 5  # cells: the furthest that a moved picture is looked for
EXPLAINED = 0.75  # moving the picture back must leave no more than this share of the difference
TINY = 1e-4  # keeps logarithms and quotients finite on a blank frame


class Glance(NamedTuple):
    """What the graph gives for this purpose."""

    thumbnail: Array
    """[channels, SIDE, SIDE]"""
    detail: Array
    """[2, PATCHES, PATCHES]: how much fine detail each patch has, and how much coarse."""

    @classmethod
    def of(cls, outputs: Mapping[str, Array]) -> Glance:
        # Copies, since an engine's own arrays keep all of its memory alive.
        return cls(outputs["thumbnail"].copy(), outputs["detail"].copy())

    @classmethod
    def mean(cls, glances: Sequence[Glance]) -> Glance:
        return cls(*(np.mean(values, 0) for values in zip(*glances, strict=True)))


class Changes(NamedTuple):
    """All but the last are logarithms of ratios. Red and blue are beside green."""

    brightness: float
    red: float
    blue: float
    focus: float
    position: float
    """How far the picture has moved, as a share of its side."""

    @classmethod
    def between(cls, usual: Glance, now: Glance) -> Changes:
        lit = (usual.thumbnail.mean(0) > DARK) & (usual.thumbnail.max(0) < CLIPPED)
        lit |= lit.mean() < MIN_LIT
        gains = np.log(np.maximum(now.thumbnail[:, lit], TINY) / np.maximum(usual.thumbnail[:, lit], TINY))
        green = gains[len(gains) // 2]
        colours = _agreed(np.stack([gains.mean(0), gains[0] - green, gains[-1] - green]))
        # Plain patches show only noise, which no lens blurs.
        busy = usual.detail[1] >= np.median(usual.detail[1])
        (focus,) = _agreed((_sharpness(now) - _sharpness(usual))[busy][None])
        return cls._make((*colours, focus, _motion(usual.thumbnail, now.thumbnail)))


@dataclass(frozen=True, eq=False)
class Baseline:
    """What training saw: the mean glance, and the limits of a block of frames."""

    usual: Glance
    low: Changes
    high: Changes

    def to_json(self) -> dict[str, Any]:
        packed = {name: base64.b64encode(array.astype("<f4")).decode() for name, array in self.usual._asdict().items()}
        return packed | {"low": self.low._asdict(), "high": self.high._asdict()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Baseline:
        thumbnail, detail = (np.frombuffer(base64.b64decode(data[name]), "<f4") for name in Glance._fields)
        usual = Glance(thumbnail.reshape(-1, SIDE, SIDE), detail.reshape(2, PATCHES, PATCHES))
        return cls(usual, Changes(**data["low"]), Changes(**data["high"]))


def _agreed(values: Array) -> list[float]:
    """For each row, the change that two thirds of its values reach; 0 if they do not agree on its sign."""
    ordered, third = np.sort(values), values.shape[1] // 3
    return list(np.clip(0, ordered[:, third], ordered[:, -1 - third]).tolist())


def _sharpness(glance: Glance) -> Array:
    return np.asarray(np.log((glance.detail[0] + TINY) / (glance.detail[1] + TINY)))


def _motion(usual: Array, now: Array) -> float:
    """The root mean square of the shift, turn and zoom that explain the difference; 0 if none does."""
    before, after = ((grey - grey.mean()) / (grey.std() + TINY) for grey in (usual.mean(0), now.mean(0)))
    middle = after[REACH:-REACH, REACH:-REACH]
    misfits = np.abs(sliding_window_view(before, middle.shape) - middle).sum((2, 3))
    whole = np.array(np.unravel_index(misfits.argmin(), misfits.shape)) - REACH

    # What whole cells leave is small enough for one step of Lucas and Kanade's method.
    inside = tuple(slice(max(0, -step), SIDE - max(0, step)) for step in whole)
    moved, target = np.roll(before, -whole, (0, 1))[inside], after[inside]
    (down, across), (y, x) = np.gradient((moved + target) / 2), np.indices(moved.shape) - SIDE / 2
    ways = [down, across, down * x - across * y, down * y + across * x, moved, np.ones_like(moved)]
    terms, difference = np.reshape(ways, (len(ways), -1)), (target - moved).ravel()
    step = np.linalg.solve(terms @ terms.T + TINY * np.eye(len(ways)), terms @ difference)
    # The fit may also fade the picture, which alone would explain much of the difference between two textures.
    unmoved = after - (after * before).mean() * before
    if np.abs(difference - step @ terms).mean() >= EXPLAINED * np.abs(unmoved).mean():
        return 0.0
    radius = SIDE / np.sqrt(6)  # the root mean square distance of a square's points from its middle
    return float(np.linalg.norm([*(whole + step[:2]), *(radius * step[2:4])]) / SIDE)
