"""Times as ratios to a fixed graph, which carry over from one CPU to another."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from oddspot_export.graph.builder import Graph, start
from oddspot_zoo.backbones.backbone import MOBILENET_V2, Trunk
from oddspot_zoo.backbones.mobilenet import layer_nodes

_WIDTHS = (7840, 128, 64, 64, 64, 256, 7840)


def yardstick() -> Callable[[], object]:
    """One run of the published MobileNetV2 autoencoder at 224x224: the graph alone, on one onnxruntime thread."""
    rng, graph = np.random.default_rng(0), Graph()
    # Weights drawn afresh, so that no dead channel is dropped.
    weights = {name: rng.uniform(0.01, 0.02, value.shape) for name, value in MOBILENET_V2.weights.load().items()}
    view, trunk = graph.input("view", [1, 3, 224, 224]), Trunk(MOBILENET_V2, weights)
    x = features = graph.Flatten(*layer_nodes(graph, view, trunk, ["block_15"]).values())
    for shape in pairwise(_WIDTHS):
        x = graph.Relu(graph.Gemm(x, rng.normal(0, 0.01, shape), np.zeros(shape[1])))
    engine = start(graph.model(error=(graph.ReduceSumSquare(graph.Sub(x, features)), [1, 1])))
    feed = {"view": rng.random((1, 3, 224, 224), np.float32)}
    return lambda: engine.run(feed)


def in_turns(calls: Sequence[Callable[[], object]], rounds: int = 10, burst: int = 8) -> list[float]:
    """Each call's median in milliseconds. They take turns, so that the machine's drift reaches all alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, samples, strict=True):
            call()  # back into the caches
            for _ in range(burst):
                begun = time.perf_counter()
                call()
                own.append(1e3 * (time.perf_counter() - begun))
    return [statistics.median(own) for own in samples]
