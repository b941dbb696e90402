"""The `mobilenet-ae` recipe."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np

from oddspot.frames import Array
from oddspot_export.errors import TrainingError
from oddspot_export.graph import Graph, start
from oddspot_export.network import Network
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.sources import open_source, quiet
from oddspot_zoo.mobilenet import recentre, trunk
from oddspot_zoo.recipes import Job, Samples
from oddspot_zoo.recipes.mobilenet_ae.fitting import EPOCHS, Trainer
from oddspot_zoo.recipes.mobilenet_ae.model import FLOOR, WIDTHS, detector
from oddspot_zoo.recipes.on_mobilenet import OnMobileNet

SIDE = 144
PROPORTIONS = (1, 4 / 3, 2, 3, 5, 8)  # with `side`, the fixed set of input shapes
LAST_BLOCK, CHANNELS, STRIDE = 15, 160, 32
MIN_SPAN = 0.05  # a feature that never varies must not be scaled without bound


class MobileNetAe(OnMobileNet):
    folds = 3
    concurrent = False
    capacity = 400
    augment_to = 200
    blemishes = 0

    def __init__(self, job: Job, side: int = SIDE) -> None:
        if keras.backend.backend() != "tensorflow":
            raise TrainingError("mobilenet-ae needs Keras' TensorFlow backend: set KERAS_BACKEND=tensorflow")
        super().__init__(job, side)
        self.settings: dict[str, Any] = {"side": side, "widths": list(WIDTHS), "epochs": EPOCHS}

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        ratio = min(PROPORTIONS, key=lambda ratio: abs(math.log(ratio) - abs(math.log(width / height))))
        short, long = fit_area(1000, round(1000 * ratio), self.side, STRIDE // 2)
        return (short, long) if height <= width else (long, short)

    def embedder(self, plan: Plan) -> Callable[[Array], Array]:
        """The frozen trunk, on onnxruntime, which is several times quicker at it than TensorFlow."""
        self.view = plan.view
        self.grid = rows, columns = tuple(-(-side // STRIDE) for side in plan.view)
        graph = Graph()
        features = trunk(graph, graph.input("view", [1, 3, *plan.view]), self.weights, LAST_BLOCK)[-1]
        flat = graph.Flatten(graph.Transpose(features, perm=[0, 2, 3, 1]))
        engine = start(graph.model(features=(flat, [1, rows * columns * CHANNELS])))
        self.trainer = Trainer(rows * columns * CHANNELS, self.job.seed)
        return lambda view: engine.run({"view": view})["features"]

    def fit(self, samples: Samples) -> "FittedAe":
        low, span = samples.good.min(0), np.maximum(np.ptp(samples.good, axis=0), np.float32(MIN_SPAN))
        return FittedAe(self, low, span, self.trainer.fit((samples.good - low) / span))


@dataclass(frozen=True)
class FittedAe:
    recipe: MobileNetAe
    low: Array
    span: Array
    weights: list[Array]

    def measure(self, samples: Array) -> tuple[Array, Array]:
        scaled, (rows, columns) = (samples - self.low) / self.span, self.recipe.grid
        squares = (self.recipe.trainer.reconstruct(self.weights, scaled) - scaled) ** 2
        errors = squares.reshape(len(samples), 1, rows, columns, -1).mean(-1) + FLOOR
        return np.log(errors.mean((1, 2, 3))), recentre(rows) @ np.log(errors) @ recentre(columns).T

    @cached_property
    def model(self) -> Any:
        self.recipe.trainer.model.set_weights(self.weights)
        return detector(self.recipe.view, self.recipe.weights, self.low, self.span, self.recipe.trainer.model)

    def network(self) -> Network:
        return Network.from_source(open_source(self.model))

    def checkpoint(self) -> tuple[str, bytes]:
        with quiet(), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "network.keras")
            self.model.save(path)
            return path.suffix, path.read_bytes()
