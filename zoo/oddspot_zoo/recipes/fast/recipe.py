"""The `fast` recipe."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx

from oddspot.frames import Array
from oddspot_export.graph import Graph, start
from oddspot_export.network import Network
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_zoo.mobilenet import trunk
from oddspot_zoo.recipes import Job, Samples
from oddspot_zoo.recipes.fast.head import COMPONENTS, Head
from oddspot_zoo.recipes.fast.levels import BLOCK, Levels, level_nodes
from oddspot_zoo.recipes.fast.outline import Outline
from oddspot_zoo.recipes.on_mobilenet import OnMobileNet

SIDE = 160
CHANNELS = {5: 32, 9: 64, 10: 96}  # the blocks read: the first at stride 8, the others at 16
FINE, STRIDE = 5, 16
SMALL_FIT = 100  # samples: plenty for the levels and the outline, which have few parameters
MANY_TILES = 400  # from here the fewest frames that train fill the memory, so samples are kept in half precision
NEIGHBOUR = 0.6  # each cell is averaged with its neighbours at this weight, so that small shifts matter less
_ROWS = sum(CHANNELS.values()), 4 * CHANNELS[FINE], 3 * (STRIDE // BLOCK) ** 2  # of a sample, for each of `Features`


class Features(NamedTuple):
    """Each as [n, channels, cells]."""

    coarse: Array
    fine: Array
    levels: Array


class Fast(OnMobileNet):
    folds = 5
    concurrent = True
    capacity = 400
    augment_to = 200
    blemishes = 96

    def __init__(self, job: Job, side: int = SIDE) -> None:
        super().__init__(job, side)
        self.settings: dict[str, Any] = {"side": side, "blocks": list(CHANNELS), "components": COMPONENTS}

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_area(height, width, self.side, STRIDE)

    def embedder(self, plan: Plan) -> Callable[[Array], Array]:
        self.view, self.grid = plan.view, (plan.view[0] // STRIDE, plan.view[1] // STRIDE)
        self.plan, graph = plan, Graph()
        # One array a sample: the coarse features, then the finer ones folded to the same number of columns.
        folded = [graph.Reshape(x, [1, -1, math.prod(self.grid)]) for x in self.features(graph)]
        shape = [1, sum(_ROWS), math.prod(self.grid)]
        self.engine = start(graph.model(features=(graph.Concat(*folded, axis=1), shape)))
        return self.embed if len(plan.windows) < MANY_TILES else lambda view: self.embed(view).astype(np.float16)

    def embed(self, view: Array) -> Array:
        return self.engine.run({"view": view})["features"]

    def fit(self, samples: Samples) -> "FittedFast":
        good = split(samples.good)
        head = Head.fit(good.coarse, samples.parts, split(samples.changes).coarse, self.grid)
        # A stride that shared a factor with the number of windows would never reach some of them.
        step = next(n for n in count(-(-len(good.fine) // SMALL_FIT)) if math.gcd(n, len(self.plan.windows)) == 1)
        parts = len(np.unique(samples.parts))
        levels = Levels.fit(self.blocks(good.levels[::step]), samples.parts[::step], head.spread, parts)
        return FittedFast(self, head, levels, Outline.fit(good.fine[::step], self.grid))

    def blocks(self, levels: Array) -> Array:
        return levels.reshape(len(levels), 3, self.view[0] // BLOCK, self.view[1] // BLOCK)

    def features(self, graph: Graph) -> tuple[str, str, str]:
        """Add the input and the trunk. Returns the coarse features, the fine ones and the levels."""
        view = graph.input("view", [1, 3, *self.view])
        outputs = trunk(graph, view, self.weights, max(CHANNELS))
        fine = _smooth(graph, outputs[FINE], CHANNELS[FINE], (2 * self.grid[0], 2 * self.grid[1]))
        deep = [_smooth(graph, outputs[block], CHANNELS[block], self.grid) for block in CHANNELS if block != FINE]
        coarse = graph.Concat(graph.AveragePool(fine, kernel_shape=[2, 2], strides=[2, 2]), *deep, axis=1)
        return coarse, fine, level_nodes(graph, view)


@dataclass(frozen=True)
class FittedFast:
    recipe: Fast
    head: Head
    levels: Levels
    outline: Outline

    def measure(self, samples: Array) -> tuple[Array, Array]:
        coarse, fine, levels = split(samples)
        distances, logs = self.head.measure(coarse)
        distances = np.maximum(distances, self.levels.measure(self.recipe.blocks(levels)))
        return distances, self.outline.measure(fine, logs)

    def network(self) -> Network:
        return Network(self._model(), lambda view: self.measure(self.recipe.embed(view)), "NumPy")

    def checkpoint(self) -> tuple[str, bytes]:
        return ".onnx", self._model().SerializeToString()

    def _model(self) -> onnx.ModelProto:
        graph = Graph()
        coarse, fine, levels = self.recipe.features(graph)
        distance, logs = self.head.apply(graph, coarse)
        distance = graph.Max(distance, self.levels.apply(graph, levels))
        shape = [1, 1, *(2 * side for side in self.recipe.grid)]
        return graph.model(distance=(distance, [1]), map=(self.outline.apply(graph, fine, logs), shape))


def split(samples: Array) -> Features:
    coarse, fine, levels = np.split(samples.astype(np.float32, copy=False), np.cumsum(_ROWS)[:-1], axis=1)
    cells = samples.shape[2]
    fine = fine.reshape(len(samples), CHANNELS[FINE], 4 * cells)
    return Features(coarse, fine, levels.reshape(len(samples), 3, _ROWS[2] // 3 * cells))


def _smooth(graph: Graph, x: str, channels: int, size: tuple[int, int]) -> str:
    taps = np.array([NEIGHBOUR, 1, NEIGHBOUR])
    x = graph.Conv(x, np.tile(np.outer(taps, taps), (channels, 1, 1, 1)), pads=[1] * 4, group=channels)
    inside = (np.convolve(np.ones(side), taps)[1:-1] for side in size)  # cells at the edge have fewer neighbours
    return graph.Mul(x, 1 / np.outer(*inside))
