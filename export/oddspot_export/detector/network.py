"""The part of a detector that a recipe, or someone else's model, supplies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from oddspot.frames import Array
from oddspot_export.graph.builder import start


@dataclass(frozen=True)
class Network:
    """A graph from one view, [1, 3, h, w], to a distance, [1], and a map, [1, 1, rows, columns].

    Both rise with oddness, on a logarithmic scale or one like it. `run` computes the same pair in the framework
    that the graph came from, and is what the written file is held to.
    """

    model: onnx.ModelProto
    run: Callable[[Array], tuple[Array, Array]]
    framework: str

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Network:
        """A network that exists only as ONNX."""
        engine = start(model)

        def run(view: Array) -> tuple[Array, Array]:
            distance, cells = engine.run({model.graph.input[0].name: view}).values()
            return distance, cells

        return cls(model, run, "the bare network")

    def measure(self, views: Array) -> tuple[float, float]:
        """A frame's distance and peak: the highest over its views."""
        distances, maps = zip(*(self.run(view[None]) for view in views), strict=True)
        return float(np.max(distances)), float(np.max(maps))
