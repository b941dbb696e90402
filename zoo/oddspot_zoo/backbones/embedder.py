"""From views to their features: the frozen part of a recipe. Training and the finished graph share its nodes."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph.builder import Graph, start
from oddspot_export.preprocess.plan import Plan
from oddspot_zoo.backbones.backbone import PIXELS, Layer, Trunk
from oddspot_zoo.backbones.features import Feature, Features
from oddspot_zoo.backbones.mobilenet import layer_nodes

NEIGHBOUR = 0.6  # its weight in smoothing, beside a cell's own of 1
FIRST_BLOCKS = 4  # pixels: larger blocks are made from these


class Embedder:
    """Safe to call from many threads. `trunk` is None if the features are of the pixels alone."""

    def __init__(self, trunk: Trunk | None, features: Sequence[Feature], plan: Plan) -> None:
        self.trunk, self.features, self.plan = trunk, features, plan
        graph = Graph()
        outputs = {each.name: (name, [1, *each.shape(plan.view)]) for each, name in self.nodes(graph).items()}
        self._engine = start(graph.model(**outputs))

    def __call__(self, view: Array) -> Features:
        """Of one view, [1, 3, h, w]."""
        outputs = self._engine.run({"view": view})
        return Features({feature: outputs[feature.name] for feature in self.features})

    def to_keep(self, views: Sequence[Array] | Array, dtype: type[np.floating]) -> Features:
        """Of views that are each [3, h, w]. Whole views are always kept in half precision."""
        stored = {
            feature: np.empty((len(views), *feature.shape(self.plan.view)), dtype if feature.stride > 1 else np.float16)
            for feature in self.features
        }
        # Filled as they come: a list of a thousand tiles' features would double their memory.
        for number, view in enumerate(views):
            for feature, values in self(view[None]).stored.items():
                stored[feature][number] = values[0]
        return Features(stored)

    def nodes(self, graph: Graph) -> dict[Feature, str]:
        """Add the input `view` and all that leads to the features."""
        size = self.plan.view
        tensors = {PIXELS: graph.input("view", [1, 3, *size])}
        if self.trunk:
            wanted = {layer for feature in self.features for layer in feature.layers} - {PIXELS}
            for shrink in sorted({layer.shrink for layer in wanted}):
                layers = {layer.name: layer for layer in wanted if layer.shrink == shrink}
                found = layer_nodes(graph, _pooled(graph, tensors[PIXELS], shrink), self.trunk, layers)
                tensors |= {layers[name]: tensor for name, tensor in found.items()}

        @cache  # features may share a layer
        def smoothed(layer: Layer) -> str:
            return _smooth(graph, tensors[layer], layer.channels, [-(-side // layer.stride) for side in size])

        @cache
        def blocks(side: int) -> str:
            """The view in means of square blocks. Pooling its three channels would take several times as long."""
            if side == 1:
                return tensors[PIXELS]
            step = side if side <= FIRST_BLOCKS else side // FIRST_BLOCKS
            return _block_means(graph, blocks(side // step), [-(-n * step // side) for n in size], step)

        def on_grid(layer: Layer, feature: Feature) -> str:
            if layer == PIXELS:
                return blocks(feature.stride)
            x = smoothed(layer) if feature.smoothed else tensors[layer]
            return _pooled(graph, x, feature.stride // layer.stride)

        parts = {feature: [on_grid(layer, feature) for layer in feature.layers] for feature in self.features}
        return {feature: each[0] if len(each) == 1 else graph.Concat(*each, axis=1) for feature, each in parts.items()}


def _pooled(graph: Graph, x: str, side: int) -> str:
    return x if side == 1 else graph.AveragePool(x, kernel_shape=[side] * 2, strides=[side] * 2)


def _block_means(graph: Graph, x: str, size: Sequence[int], side: int) -> str:
    height, width = size
    rows = graph.MatMul(np.full((1, side), 1 / side), graph.Reshape(x, [-1, side, width]))
    means = graph.MatMul(graph.Reshape(rows, [-1, width]), np.eye(width // side).repeat(side, 0) / side)
    return graph.Reshape(means, [1, -1, height // side, width // side])


def _smooth(graph: Graph, x: str, channels: int, grid: Sequence[int]) -> str:
    taps = np.array([NEIGHBOUR, 1, NEIGHBOUR])
    x = graph.Conv(x, np.tile(np.outer(taps, taps), (channels, 1, 1, 1)), pads=[1] * 4, group=channels)
    inside = (np.convolve(np.ones(side), taps)[1:-1] for side in grid)  # cells at the edge have fewer neighbours
    return graph.Mul(x, 1 / np.outer(*inside))
