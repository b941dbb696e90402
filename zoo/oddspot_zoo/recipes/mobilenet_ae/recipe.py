"""The `mobilenet-ae` recipe."""

import math
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from oddspot.frames import Array
from oddspot_export.convert.sources import open_source
from oddspot_export.detector.network import Network
from oddspot_export.errors import TrainingError
from oddspot_export.preprocess.plan import fit_area
from oddspot_export.quiet import quiet
from oddspot_zoo.backbones.backbone import MOBILENET_V2, Trunk
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature, Features, Gathered, recentre
from oddspot_zoo.recipes.interface import Credit, Job, Needs, Samples, check_side
from oddspot_zoo.recipes.mobilenet_ae.fitting import EPOCHS, Trainer
from oddspot_zoo.recipes.mobilenet_ae.model import FLOOR, WIDTHS, detector

# In training this comes from onnxruntime, which is several times quicker at it than TensorFlow.
LAST = Feature("last", MOBILENET_V2.layers("block_15"), stride=32)
PROPORTIONS = (1, 4 / 3, 2, 3, 5, 8)  # with `side`, the fixed set of input shapes
MIN_SPAN = 0.05  # a feature that never varies must not be scaled without bound


@dataclass(frozen=True)
class MobileNetAe:
    side: int = 144

    name = "mobilenet-ae"
    needs = Needs(folds=3, augment_to=200)
    backbone = MOBILENET_V2
    features = (LAST,)
    credit = Credit.of(MOBILENET_V2)

    def __post_init__(self) -> None:
        if keras.backend.backend() != "tensorflow":
            raise TrainingError("mobilenet-ae needs Keras' TensorFlow backend: set KERAS_BACKEND=tensorflow")
        check_side(self.side)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        ratio = min(PROPORTIONS, key=lambda ratio: abs(math.log(ratio) - abs(math.log(width / height))))
        short, long = fit_area(1000, round(1000 * ratio), self.side, LAST.stride // 2)
        return (short, long) if height <= width else (long, short)

    def fitter(self, embedder: Embedder, job: Job) -> Callable[[Samples], FittedAe]:
        trainer = Trainer(math.prod(LAST.shape(embedder.plan.view)), job.seed)
        settings = {"side": self.side, "widths": list(WIDTHS), "epochs": EPOCHS}

        def fit(samples: Samples) -> FittedAe:
            good = _flattened(samples.good)
            low, span = good.min(0), np.maximum(np.ptp(good, axis=0), np.float32(MIN_SPAN))
            return FittedAe(low, span, trainer.fit((good - low) / span), embedder, settings)

        return fit


@dataclass(frozen=True)
class FittedAe:
    low: Array
    span: Array
    autoencoder: Any
    embedder: Embedder
    settings: Mapping[str, Any]

    def measure(self, features: Features) -> tuple[Array, Array]:
        scaled = (_flattened(features) - self.low) / self.span
        squares = (np.asarray(self.autoencoder(scaled, training=False)) - scaled) ** 2
        _, rows, columns = LAST.shape(self.embedder.plan.view)
        errors = squares.reshape(len(features), 1, rows, columns, -1).mean(-1) + FLOOR
        return np.log(errors.mean((1, 2, 3))), recentre(rows) @ np.log(errors) @ recentre(columns).T

    @cached_property
    def model(self) -> Any:
        trunk = cast(Trunk, self.embedder.trunk)
        return detector(self.embedder.plan.view, trunk, self.low, self.span, self.autoencoder)

    def network(self) -> Network:
        return open_source(self.model).as_network()

    def checkpoint(self) -> tuple[str, bytes]:
        with quiet(), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "network.keras")
            self.model.save(path)
            return path.suffix, path.read_bytes()


def _flattened(features: Features | Gathered) -> Array:
    """Channels last, as Keras flattens them."""
    values = features[LAST]
    return values.transpose(0, 2, 3, 1).reshape(len(values), -1)
