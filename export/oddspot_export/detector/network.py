"""The part of a detector that a recipe, or someone else's model, supplies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from oddspot.frames import Array
from oddspot_export.detector.calibration import Scale
from oddspot_export.graph.builder import Graph, shape_of, start, true_inputs
from oddspot_export.graph.tracing import name_of, traced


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

    def standardised(self, distance: Scale, cells: Scale) -> Network:
        """With its distance and its map counted in these spreads from these centres."""

        def formula(first: Array, second: Array) -> tuple[Array, Array]:
            return distance.spreads(first), cells.spreads(second)

        graph, (view,) = Graph("standard"), true_inputs(self.model.graph)
        names = graph.inline(self.model, "own/", graph.input("view", shape_of(view)))
        shapes = map(shape_of, self.model.graph.output)
        first, second = formula(*(traced(graph, *pair) for pair in zip(names, shapes, strict=True)))
        model = graph.model(distance=(name_of(first), first.shape), map=(name_of(second), second.shape))
        return Network(model, lambda view: formula(*self.run(view)), self.framework)

    def measure(self, views: Array) -> tuple[float, float]:
        """A frame's distance and peak: the highest over its views."""
        distances, maps = zip(*(self.run(view[None]) for view in views), strict=True)
        return float(np.max(distances)), float(np.max(maps))
