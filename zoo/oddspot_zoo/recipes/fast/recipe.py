"""The `fast` recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx

from oddspot.frames import Array
from oddspot_export.errors import TrainingError
from oddspot_export.graph import Graph, start
from oddspot_export.network import Network
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_zoo.backbones import MOBILENET_V2
from oddspot_zoo.mobilenet import trunk
from oddspot_zoo.recipes import Job
from oddspot_zoo.recipes.fast.head import COMPONENTS, Head

SIDE = 144
FINE, COARSE = 5, (9, 12)  # the blocks read, at strides 8 and 16
CHANNELS = 32 + 64 + 96
STRIDE = 16


class Fast:
    folds = 5
    capacity = 400
    augment_to = 200
    origin = f"features from {MOBILENET_V2.repository}"
    licence = f"backbone: {MOBILENET_V2.licence}"

    def __init__(self, job: Job, side: int = SIDE) -> None:
        if not 64 <= side <= 512:
            raise TrainingError(f"side runs from 64 to 512 pixels, not {side}")
        self.side = side
        self.weights = MOBILENET_V2.weights(job.backbones, job.progress)

    @property
    def settings(self) -> dict[str, Any]:
        return {"side": self.side, "blocks": [FINE, *COARSE], "components": COMPONENTS}

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_area(height, width, self.side, STRIDE)

    def embedder(self, plan: Plan) -> Callable[[Array], Array]:
        self.view = plan.view
        graph = Graph()
        shape = [1, CHANNELS, *(side // STRIDE for side in plan.view)]
        self.engine = start(graph.model(features=(self.features(graph), shape)))
        return self.embed

    def embed(self, view: Array) -> Array:
        return self.engine.run({"view": view})["features"]

    def fit(self, samples: Array, groups: Array) -> "FittedFast":
        return FittedFast(self, Head.fit(samples, groups))

    def features(self, graph: Graph) -> str:
        """Add the input and the trunk. Each cell is averaged with its neighbours, so small shifts matter less."""

        def smooth(x: str) -> str:
            return graph.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4)

        outputs = trunk(graph, graph.input("view", [1, 3, *self.view]), self.weights, COARSE[-1])
        fine = graph.AveragePool(smooth(outputs[FINE]), kernel_shape=[2, 2], strides=[2, 2])
        return graph.Concat(fine, *(smooth(outputs[block]) for block in COARSE), axis=1)


@dataclass(frozen=True)
class FittedFast:
    recipe: Fast
    head: Head

    def measure(self, samples: Array) -> tuple[Array, Array]:
        return self.head.measure(samples)

    def network(self) -> Network:
        return Network(self._model(), lambda view: self.measure(self.recipe.embed(view)), "NumPy")

    def checkpoint(self) -> tuple[str, bytes]:
        return ".onnx", self._model().SerializeToString()

    def _model(self) -> onnx.ModelProto:
        graph = Graph()
        distance, cells = self.head.apply(graph, self.recipe.features(graph))
        return graph.model(distance=(distance, [1]), map=(cells, [1, 1, *(2 * side for side in self.head.grid)]))
