"""Write ONNX graphs as plain Python expressions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import compose, helper, numpy_helper

from oddspot.engines import Engine, OnnxRuntime
from oddspot.errors import ModelError, brief
from oddspot.modelfile import ModelFile

OPSET = 18  # the oldest that PyTorch's exporter writes natively
FLOAT = onnx.TensorProto.FLOAT


class Graph:
    """`graph.Add(x, 1.0)` appends an ONNX node and returns the name of its output.

    A string is a tensor's name; anything else becomes a constant.
    """

    def __init__(self, prefix: str = "t") -> None:
        self.prefix = prefix
        self.opset = OPSET
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.described: list[onnx.ValueInfoProto] = []

    def __getattr__(self, kind: str) -> Callable[..., str]:
        if not kind[0].isupper():
            raise AttributeError(kind)

        def add(*inputs: Any, **attributes: Any) -> str:
            name = f"{self.prefix}{len(self.nodes)}"
            self.nodes.append(helper.make_node(kind, [self.tensor(x) for x in inputs], [name], name, **attributes))
            return name

        return add

    def tensor(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"{self.prefix}c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def joined(self, tensors: Sequence[str]) -> str:
        """Along their first axis."""
        return tensors[0] if len(tensors) == 1 else self.Concat(*tensors, axis=0)

    def input(self, name: str, shape: Sequence[int], dtype: str = "float32") -> str:
        self.inputs.append(describe(name, shape, dtype))
        return name

    def inline(self, model: onnx.ModelProto, prefix: str, *inputs: str) -> list[str]:
        """Append another model's nodes under `prefix`, fed by `inputs`. Returns its outputs."""
        graph = compose.add_prefix(model, prefix).graph
        self.opset = max(self.opset, opset_of(model))
        for port, name in zip(true_inputs(graph), inputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [name], [port.name]))
        self.nodes += graph.node
        self.constants += graph.initializer
        return [port.name for port in graph.output]

    def proto(self, outputs: Mapping[str, tuple[str, Sequence[int]]]) -> onnx.GraphProto:
        """The graph, given each float output's name, tensor and shape."""
        nodes = self.nodes + [helper.make_node("Identity", [x], [name]) for name, (x, _) in outputs.items()]
        ports = [describe(name, shape) for name, (_, shape) in outputs.items()]
        return helper.make_graph(nodes, "oddspot", self.inputs, ports, self.constants, value_info=self.described)

    def model(self, **outputs: tuple[str, Sequence[int]]) -> onnx.ModelProto:
        return pruned(model_of(self.proto(outputs), self.opset))


def pruned(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without the nodes and constants that lead to no output, which an engine might still compute."""
    graph, nodes = model.graph, []
    needed = {port.name for port in graph.output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(_read_by(node))
    constants = [constant for constant in graph.initializer if constant.name in needed]
    kept = helper.make_graph(nodes[::-1], graph.name, graph.input, graph.output, constants, value_info=graph.value_info)
    return model_of(kept, opset_of(model))


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read_by(inner)


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    """A model in the oldest IR version that fits, so that older engines open it."""
    opsets = [helper.make_opsetid("", opset)]
    version = helper.find_min_ir_version_for(opsets)
    return helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="oddspot")


def describe(name: str, shape: Sequence[int], dtype: str = "float32") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), list(shape))


def opset_of(model: onnx.ModelProto) -> int:
    return int(max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")))


def true_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Without the weights, which old exporters also list as inputs."""
    constants = {constant.name for constant in graph.initializer}
    return [port for port in graph.input if port.name not in constants]


def shape_of(port: onnx.ValueInfoProto) -> tuple[int, ...]:
    """A port's shape, with 0 for each size that is left open."""
    return tuple(max(0, dim.dim_value) for dim in port.type.tensor_type.shape.dim)


def dtype_of(port: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))


def parse_onnx(file: ModelFile, side_file: str | None = None) -> onnx.ModelProto:
    """All of an ONNX file, once it is known to name no other file than `side_file`."""
    file.outline(side_file)
    try:
        return onnx.load_from_string(file.graph)
    except DecodeError as error:
        raise file.damaged() from error


def start(model: onnx.ModelProto, threads: int = 1, *, pooled: bool = True) -> Engine:
    """Load a graph into onnxruntime."""
    file = ModelFile("the graph", model.SerializeToString())
    try:
        return OnnxRuntime(file, threads, frugal=True, pooled=pooled)
    except Exception as error:  # its exception types share no base
        raise ModelError(f"onnxruntime cannot load the graph: {brief(error)}") from error
