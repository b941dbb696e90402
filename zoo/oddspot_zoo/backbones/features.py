"""Named features: what they are made of, and their values for some views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.backbones.backbone import Layer

MARK_SIDE = 4  # pixels: the marks of drawn flaws are kept in blocks, which every cell is made of


@dataclass(frozen=True)
class Feature:
    """Layers side by side on one grid. Finer ones are averaged down to it."""

    name: str
    layers: tuple[Layer, ...]
    stride: int
    """The view's pixels to a cell."""
    smoothed: bool = False
    """Whether each cell is first mixed with its neighbours, so that small shifts matter less."""

    def shape(self, view: tuple[int, int]) -> tuple[int, int, int]:
        """Channels, rows and columns."""
        return sum(layer.channels for layer in self.layers), -(-view[0] // self.stride), -(-view[1] // self.stride)


@dataclass(frozen=True, eq=False)
class Features:
    """Each feature's values for the same views, as [views, channels, rows, columns]."""

    stored: Mapping[Feature, Array]
    """Perhaps in half precision."""

    def __getitem__(self, feature: Feature) -> Array:
        return self.stored[feature].astype(np.float32, copy=False)

    def __len__(self) -> int:
        return len(next(iter(self.stored.values())))

    def take(self, views: slice | Array | Sequence[int]) -> Features:
        return Features({feature: values[views] for feature, values in self.stored.items()})

    @classmethod
    def join(cls, parts: Sequence[Features]) -> Features:
        return cls({feature: np.concatenate([part.stored[feature] for part in parts]) for feature in parts[0].stored})


@dataclass(frozen=True, eq=False)
class Gathered:
    """Chosen views from several `Features`. Only the feature that is asked for is copied, which saves much memory."""

    choices: Sequence[tuple[Features, Array]]

    def __getitem__(self, feature: Feature) -> Array:
        return self.stored(feature).astype(np.float32, copy=False)

    def stored(self, feature: Feature) -> Array:
        """Perhaps in half precision."""
        views = [features.stored[feature][view] for features, chosen in self.choices for view in chosen]
        return np.stack(views) if views else self.choices[0][0].stored[feature][:0]


def summed_in_blocks(maps: Array, side: int) -> Array:
    """[n, height, width] as the sums of square blocks."""
    rows = np.add.reduceat(maps, np.arange(0, maps.shape[1], side), 1)
    return np.add.reduceat(rows, np.arange(0, maps.shape[2], side), 2)


def on_cells(marks: Array, stride: int) -> Array:
    """Blocks of marks summed into cells. They are first moved on by one, for the reason that `recentre` gives."""
    moved = np.pad(marks, ((0, 0), (1, 0), (1, 0)))
    moved[:, -2] += moved[:, -1]
    moved[:, :, -2] += moved[:, :, -1]
    return summed_in_blocks(moved[:, :-1, :-1], max(1, stride // MARK_SIDE))


def recentre(cells: int, zoom: int = 2) -> Array:
    """[cells * zoom, cells]: interpolates one axis of a map onto a grid that covers the view evenly.

    With evenly padded stride-2 convolutions, a cell responds most near its first quarter, not its middle.
    """
    positions = np.clip((np.arange(cells * zoom) + 0.5) / zoom - 0.25, 0, cells - 1)
    return np.asarray(np.clip(1 - np.abs(positions[:, None] - np.arange(cells)), 0, 1), np.float32)
