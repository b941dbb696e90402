"""Keras models and SavedModels, through tf2onnx."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from oddspot.frames import Array
from oddspot_export.convert.ports import settle
from oddspot_export.convert.sources import Source
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import OPSET

# Name, shape (None where open) and type.
type Port = tuple[str, Sequence[int | None] | None, Any]


def convert(source: Any, input_shape: Sequence[int] | None) -> Source:
    if isinstance(source, Path) and source.is_dir():
        call, ports, framework = *_saved_model(source), "TensorFlow"
    else:
        # Safe mode refuses Lambda layers, whose code is stored in the file.
        model = keras.saving.load_model(source, compile=False, safe_mode=True) if isinstance(source, Path) else source
        call, ports, framework = *_keras_model(model), "Keras"
    specs = [
        tf.TensorSpec(settle(name, shape, None if number else input_shape), dtype, name)
        for number, (name, shape, dtype) in enumerate(ports)
    ]
    traced = tf.function(call, autograph=False).get_concrete_function(*specs)
    structure = traced.structured_outputs
    names = sorted(structure) if isinstance(structure, dict) else []
    count = len(tf.nest.flatten(structure))
    if len(names) != count:
        names = [f"output_{number}" for number in range(count)] if count > 1 else ["output"]
    graph = _to_onnx(traced, [spec.name for spec in specs], names)

    def run(*inputs: Array) -> list[Array]:
        return [np.asarray(value) for value in tf.nest.flatten(traced(*map(tf.constant, inputs)))]

    return Source(graph, run, framework)


def _keras_model(model: Any) -> tuple[Callable[..., Any], list[Port]]:
    tensors = getattr(model, "inputs", None)
    if tensors:
        ports: list[Port] = [(tensor.name, tensor.shape, tensor.dtype) for tensor in tensors]
    else:  # a subclassed model remembers only the shape that it was built for
        ports = [("input", (model.get_build_config() or {}).get("input_shape"), "float32")]
    structure = model.input if len(ports) > 1 else None

    def call(*inputs: Any) -> Any:
        return model(tf.nest.pack_sequence_as(structure, inputs), training=False)

    return call, ports


def _saved_model(folder: Path) -> tuple[Callable[..., Any], list[Port]]:
    loaded = tf.saved_model.load(str(folder))
    if not loaded.signatures:
        raise ExportError(f"{folder} has no serving signature: save it with model.export()")
    key = "serving_default" if "serving_default" in loaded.signatures else next(iter(loaded.signatures))
    specs = loaded.signatures[key].structured_input_signature[1]

    def call(*inputs: Any) -> Any:
        return loaded.signatures[key](**dict(zip(specs, inputs, strict=True)))  # `loaded` keeps the weights alive

    return call, [(name, spec.shape.as_list() if spec.shape else None, spec.dtype) for name, spec in specs.items()]


def _to_onnx(traced: Any, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    # Frozen here, because tf2onnx's own entry points turn a layer's captured constants into extra inputs.
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False, aggressive_inlining=True)
    tensors = [[tensor.name for tensor in side] for side in (frozen.inputs, frozen.outputs)]
    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(add_shapes=True),
        input_names=tensors[0],
        output_names=tensors[1],
        opset=OPSET,
        tensors_to_rename=dict(zip(tensors[0] + tensors[1], inputs + outputs, strict=True)),
        custom_op_handlers={"Erfc": (_erfc, [])},
    )
    # tf2onnx copies what it does not know into the graph, under TensorFlow's name.
    unknown = [node for node in model.graph.node if not onnx.defs.has(node.op_type)]
    if unknown:
        raise ExportError(f"{unknown[0].op_type}, in layer {unknown[0].name}, has no ONNX form; nothing was written")
    return model  # type: ignore[no-any-return]


def _erfc(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """Keras' GELU is written with erfc, which tf2onnx lacks: erfc(x) = 1 - erf(x)."""
    one = graph.make_const(
        f"{name}/one", np.ones((), tf2onnx.utils.map_onnx_to_numpy_type(graph.get_dtype(node.input[0])))
    )
    erf = graph.make_node("Erf", node.input[:1])
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
    node.type, node.domain = "Sub", ""
