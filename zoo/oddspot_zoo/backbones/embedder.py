"""From views to their features: the frozen part of a recipe. Training and the finished graph share its nodes."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph.builder import Graph, start
from oddspot_export.preprocess.plan import Plan
from oddspot_zoo.backbones.backbone import PIXELS, Layer, Trunk
from oddspot_zoo.backbones.features import Feature, Features
from oddspot_zoo.backbones.mobilenet import layer_nodes

NEIGHBOUR = 0.6  # its weight in smoothing, beside a cell's own of 1
MANY_TILES = 400  # from here the fewest frames that train fill the memory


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

    def to_keep(self, views: Iterable[Array], count: int) -> Features:
        """Of `count` views, each [3, h, w]; in half precision where they would take too much memory."""
        stored = {}
        for feature in self.features:
            large = feature.stride == 1 or len(self.plan.windows) >= MANY_TILES
            stored[feature] = np.empty((count, *feature.shape(self.plan.view)), np.float16 if large else np.float32)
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
            tensors |= layer_nodes(graph, tensors[PIXELS], self.trunk, wanted)

        @cache  # features may share a layer
        def smoothed(layer: Layer) -> str:
            return _smooth(graph, tensors[layer], layer.channels, [-(-side // layer.stride) for side in size])

        def on_grid(layer: Layer, feature: Feature) -> str:
            x, pool = smoothed(layer) if feature.smoothed else tensors[layer], [feature.stride // layer.stride] * 2
            return x if layer.stride == feature.stride else graph.AveragePool(x, kernel_shape=pool, strides=pool)

        parts = {feature: [on_grid(layer, feature) for layer in feature.layers] for feature in self.features}
        return {feature: each[0] if len(each) == 1 else graph.Concat(*each, axis=1) for feature, each in parts.items()}


def _smooth(graph: Graph, x: str, channels: int, grid: Sequence[int]) -> str:
    taps = np.array([NEIGHBOUR, 1, NEIGHBOUR])
    x = graph.Conv(x, np.tile(np.outer(taps, taps), (channels, 1, 1, 1)), pads=[1] * 4, group=channels)
    inside = (np.convolve(np.ones(side), taps)[1:-1] for side in grid)  # cells at the edge have fewer neighbours
    return graph.Mul(x, 1 / np.outer(*inside))
