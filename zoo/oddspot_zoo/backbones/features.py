"""Named features: what they are made of, and their values for some views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.backbones.backbone import Layer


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

    def __add__(self, other: "Features") -> "Features":
        return Features({feature: values + other.stored[feature] for feature, values in self.stored.items()})

    def __sub__(self, other: "Features") -> "Features":
        return Features({feature: values - other.stored[feature] for feature, values in self.stored.items()})

    def take(self, views: slice | Array | Sequence[int]) -> "Features":
        return Features({feature: values[views] for feature, values in self.stored.items()})

    @classmethod
    def join(cls, parts: Sequence["Features"]) -> "Features":
        return cls({feature: np.concatenate([part.stored[feature] for part in parts]) for feature in parts[0].stored})


def recentre(cells: int, zoom: int = 2) -> Array:
    """[cells * zoom, cells]: interpolates one axis of a map onto a grid that covers the view evenly.

    With evenly padded stride-2 convolutions, a cell responds most near its first quarter, not its middle.
    """
    positions = np.clip((np.arange(cells * zoom) + 0.5) / zoom - 0.25, 0, cells - 1)
    return np.asarray(np.clip(1 - np.abs(positions[:, None] - np.arange(cells)), 0, 1), np.float32)
