"""Join preprocessing, a network and its calibration into one graph."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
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
    baseline: dict[str, Any] | None = None
    mm_per_pixel: float | None = None
    learnt: tuple[int, ...] = ()
    """The `mark` of each frame that the networks were fitted on, where that is known."""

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
            self.calibration.to_json() | asdict(self.guards) | {"learnt": self.learnt},
            challenge=self.challenge,
            baseline=self.baseline,
            mm_per_pixel=self.mm_per_pixel,
        )

    @classmethod
    def from_info(cls, info: ModelInfo) -> Blueprint:
        try:
            limits = info.calibration
            # Only the files of release 0.1.0 lack both keys.
            plan = Plan.from_json(info.frame, {"every_pixel": "min_presence" in limits} | info.preprocessing)
            calibration = Calibration.from_json(info.threshold, info.calibration)
            guards = Guards(**{each.name: limits[each.name] for each in fields(Guards) if each.name in limits})
            learnt = tuple(limits.get("learnt", ()))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ModelError(f"the model's record of its training is damaged ({error!r})") from error
        about = info.licence, info.origin, info.settings, info.precision, info.challenge
        return cls(info.recipe, plan, calibration, guards, *about, info.baseline, info.mm_per_pixel, learnt)


def assemble(blueprint: Blueprint, networks: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    """The whole detector, from `image` to `score` and the other outputs, without metadata."""
    plan, calibration = blueprint.plan, blueprint.calibration
    graph, count = Graph(), len(plan.windows)
    tensors = cut(graph, plan)
    distances, maps, grids = [], [], []
    for number, (network, views, each) in enumerate(zip(networks, tensors.views, plan.apart, strict=True)):
        _, _, rows, columns = shape_of(network.graph.output[1])
        own, cells = _for_each_view(graph, network, _tag(number), views, (len(each.windows), 1, rows, columns))
        distances.append(own)
        maps.append(name_of(calibration.heatmap.formula(traced(graph, cells, [len(each.windows), 1, rows, columns]))))
        grids.append((rows, columns))
    heatmap, size = stitch(graph, maps, grids, plan, tensors)
    scores = name_of(calibration.score.formula(traced(graph, graph.joined(distances), [count])))
    scores, heatmap, reason = blueprint.guards.apply(graph, tensors, scores, heatmap)
    graph.nodes.append(onnx.helper.make_node("Identity", [scores], [WINDOW_SCORES]))
    outputs: dict[str, Any] = {"score": (graph.ReduceMax(WINDOW_SCORES), [1]), "heatmap": (heatmap, [1, 1, *size])}
    if plan.segments:
        most = max(len(segment.windows) for segment in plan.segments)
        members = np.array([np.resize(segment.windows, most) for segment in plan.segments])
        outputs["region_scores"] = graph.ReduceMax(graph.Gather(scores, members), [1], keepdims=0), [len(members)]
    return graph.model(**outputs, reason=(reason, [1]), **tensors.glance)


def networks_of(model: onnx.ModelProto, plan: Plan) -> list[onnx.ModelProto]:
    """The networks inside a detector: the inverse of `assemble`."""
    return [_network_of(model, _tag(number)) for number in range(len(plan.apart))]


def _tag(number: int) -> str:
    """What a network's names start with. The first has none, as in the files that hold only one."""
    return f"group{number}_" if number else ""


def _network_of(model: onnx.ModelProto, tag: str) -> onnx.ModelProto:
    graph = next((node.attribute[0].g for node in model.graph.node if node.name == f"{tag}views"), model.graph)
    ports, names, prefix = {port.name: port for port in graph.value_info}, [tag + n for n in _PORTS], tag + _NETWORK
    nodes = [node for node in graph.node if node.output[0].startswith(prefix) or node.output[0] in names[1:]]
    constants = [constant for constant in graph.initializer if constant.name.startswith(prefix)]
    view, *outputs = (ports[name] for name in names)
    return model_of(onnx.helper.make_graph(nodes, "network", [view], outputs, constants), opset_of(model))


def _for_each_view(
    graph: Graph, network: onnx.ModelProto, tag: str, views: str, maps: Sequence[int]
) -> tuple[str, str]:
    """A distance and a map for each view, given the shape of those maps together.

    A loop, not a batch: one view's activations stay in the CPU's cache, and memory does not grow with their number.
    """
    count = maps[0]
    if count == 1:
        return _call(graph, network, tag, views)
    body = Graph(f"{tag}each")
    step, going = body.input(f"{tag}step", [], "int64"), body.input(f"{tag}going", [], "bool")
    distance, cell_map = _call(body, network, tag, body.Gather(views, body.Reshape(step, [1])))
    proto = body.proto({f"{tag}each_distance": (distance, [1]), f"{tag}each_map": (cell_map, [1, *maps[1:]])})
    proto.output.insert(0, describe(f"{tag}go_on", [], "bool"))
    proto.node.append(onnx.helper.make_node("Identity", [going], [f"{tag}go_on"]))
    graph.opset = body.opset
    inputs, outputs = [graph.tensor(np.int64(count)), graph.tensor(True)], [f"{tag}distances", f"{tag}maps"]
    graph.nodes.append(onnx.helper.make_node("Loop", inputs, outputs, f"{tag}views", body=proto))
    return graph.Reshape(outputs[0], [count]), graph.Reshape(outputs[1], maps)


def _call(graph: Graph, network: onnx.ModelProto, tag: str, view: str) -> tuple[str, str]:
    """Inline the network between tensors of fixed names, by which `networks_of` finds it again."""
    names = [tag + name for name in _PORTS]
    graph.nodes.append(onnx.helper.make_node("Identity", [view], names[:1]))
    for name, output in zip(names[1:], graph.inline(network, tag + _NETWORK, names[0]), strict=True):
        graph.nodes.append(onnx.helper.make_node("Identity", [output], [name]))
    ports = [network.graph.input[0], *network.graph.output]
    graph.described += [describe(name, shape_of(port)) for name, port in zip(names, ports, strict=True)]
    return names[1], names[2]
