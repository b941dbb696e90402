"""Join preprocessing, a network and its calibration into one graph."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import onnx

from oddspot.errors import ModelError
from oddspot.metadata import Challenge, ModelInfo
from oddspot_export.detector.calibration import Calibration
from oddspot_export.detector.guards import Guards
from oddspot_export.graph.builder import Graph, describe, model_of, opset_of, shape_of
from oddspot_export.graph.tracing import name_of, traced
from oddspot_export.preprocess.cut import cut
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.stitch import stitch

WINDOW_SCORES = "window_scores"  # a tensor inside every detector
_NETWORK = "network/"
_PORTS = ("view", "distance", "map")


@dataclass(frozen=True)
class Blueprint:
    """All of a detector but its network."""

    recipe: str
    plan: Plan
    calibration: Calibration
    guards: Guards
    licence: str
    origin: str
    settings: dict[str, Any] = field(default_factory=dict)
    precision: str = "fp32"
    challenge: Challenge | None = None

    def to_info(self) -> ModelInfo:
        return ModelInfo(
            self.recipe,
            self.plan.frame,
            self.calibration.threshold,
            self.licence,
            self.origin,
            self.precision,
            self.plan.regions,
            self.settings,
            self.plan.to_json(),
            self.calibration.to_json() | asdict(self.guards),
            challenge=self.challenge,
        )

    @classmethod
    def from_info(cls, info: ModelInfo) -> Blueprint:
        try:
            limits = info.calibration
            # Only the files of release 0.1.0 lack both keys.
            plan = Plan.from_json(info.frame, {"every_pixel": "min_presence" in limits} | info.preprocessing)
            calibration = Calibration.from_json(info.threshold, info.calibration)
            guards = Guards(limits["min_contrast"], limits["max_stray"], limits.get("min_presence"))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ModelError(f"the model's record of its training is damaged ({error!r})") from error
        about = info.licence, info.origin, info.settings, info.precision, info.challenge
        return cls(info.recipe, plan, calibration, guards, *about)


def assemble(blueprint: Blueprint, network: onnx.ModelProto) -> onnx.ModelProto:
    """The whole detector, `image` to `score` and `heatmap`, without metadata."""
    plan, calibration = blueprint.plan, blueprint.calibration
    graph, count = Graph(), len(plan.windows)
    tensors = cut(graph, plan)
    _, _, rows, columns = shape_of(network.graph.output[1])
    distances, maps = _for_each_view(graph, network, tensors.views, count, (rows, columns))
    maps = name_of(calibration.heatmap.formula(traced(graph, maps, [count, 1, rows, columns])))
    heatmap, size = stitch(graph, maps, (rows, columns), plan, tensors)
    scores = name_of(calibration.score.formula(traced(graph, distances, [count])))
    scores, heatmap = blueprint.guards.apply(graph, tensors, scores, heatmap)
    graph.nodes.append(onnx.helper.make_node("Identity", [scores], [WINDOW_SCORES]))
    outputs: dict[str, Any] = {"score": (graph.ReduceMax(scores), [1]), "heatmap": (heatmap, [1, 1, *size])}
    if plan.segments:
        most = max(len(segment.windows) for segment in plan.segments)
        members = np.array([np.resize(segment.windows, most) for segment in plan.segments])
        outputs["region_scores"] = graph.ReduceMax(graph.Gather(scores, members), [1], keepdims=0), [len(members)]
    return graph.model(**outputs)


def network_of(model: onnx.ModelProto) -> onnx.ModelProto:
    """The network inside a detector: the inverse of `assemble`."""
    graph = next((node.attribute[0].g for node in model.graph.node if node.name == "views"), model.graph)
    ports = {port.name: port for port in graph.value_info}
    nodes = [node for node in graph.node if node.output[0].startswith(_NETWORK) or node.output[0] in _PORTS[1:]]
    constants = [constant for constant in graph.initializer if constant.name.startswith(_NETWORK)]
    view, *outputs = (ports[name] for name in _PORTS)
    return model_of(onnx.helper.make_graph(nodes, "network", [view], outputs, constants), opset_of(model))


def _for_each_view(
    graph: Graph, network: onnx.ModelProto, views: str, count: int, cells: tuple[int, int]
) -> tuple[str, str]:
    """[count] distances and [count, 1, *cells] maps.

    A loop, not a batch: one view's activations stay in the CPU's cache, and memory does not grow with `count`.
    """
    if count == 1:
        return _call(graph, network, views)
    body = Graph("each")
    step, going = body.input("step", [], "int64"), body.input("going", [], "bool")
    distance, cell_map = _call(body, network, body.Gather(views, body.Reshape(step, [1])))
    proto = body.proto({"each_distance": (distance, [1]), "each_map": (cell_map, [1, 1, *cells])})
    proto.output.insert(0, describe("go_on", [], "bool"))
    proto.node.append(onnx.helper.make_node("Identity", [going], ["go_on"]))
    graph.opset = body.opset
    inputs = [graph.tensor(np.int64(count)), graph.tensor(True)]
    graph.nodes.append(onnx.helper.make_node("Loop", inputs, ["distances", "maps"], "views", body=proto))
    return graph.Reshape("distances", [count]), graph.Reshape("maps", [count, 1, *cells])


def _call(graph: Graph, network: onnx.ModelProto, view: str) -> tuple[str, str]:
    """Inline the network between tensors of fixed names, by which `network_of` finds it again."""
    graph.nodes.append(onnx.helper.make_node("Identity", [view], ["view"]))
    for name, output in zip(_PORTS[1:], graph.inline(network, _NETWORK, "view"), strict=True):
        graph.nodes.append(onnx.helper.make_node("Identity", [output], [name]))
    ports = [network.graph.input[0], *network.graph.output]
    graph.described += [describe(name, shape_of(port)) for name, port in zip(_PORTS, ports, strict=True)]
    return "distance", "map"
