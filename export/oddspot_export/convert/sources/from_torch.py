"""PyTorch modules and `torch.export` programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree

from oddspot.frames import Array
from oddspot_export.convert.ports import settle
from oddspot_export.convert.sources import Source
from oddspot_export.convert.sources.pt2 import load_program
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import OPSET


def convert(source: Any, input_shape: Sequence[int] | None) -> Source:
    program = load_program(source) if isinstance(source, Path) else source
    if isinstance(program, ExportedProgram):
        _refuse_training_mode(program)
        inputs, module = _examples(program, input_shape), program.module(check_guards=False)
        arguments, keywords = _pytree.tree_unflatten(inputs, program.call_spec.in_spec)
    elif input_shape is None:
        raise ExportError("a PyTorch module does not record its input: pass input_shape, such as (1, 3, 224, 224)")
    else:
        module, keywords = source, {}
        inputs = arguments = [torch.rand(settle("input", None, input_shape))]
    structure = _pytree.tree_structure((tuple(arguments), keywords))
    wrapper = _Flat(module, structure)
    with wrapper:
        names = _output_names(module(*arguments, **keywords))
        exported = torch.onnx.export(wrapper, tuple(inputs), output_names=names, opset_version=OPSET, verbose=False)
    if exported is None:
        raise ExportError("PyTorch gave no ONNX graph")

    def run(*values: Array) -> list[Array]:
        with wrapper:
            return [value.numpy() for value in wrapper(*map(torch.tensor, values))]

    return Source(_without_debris(exported.model_proto), run, "PyTorch")


class _Flat(torch.nn.Module):
    """Tensors in, tensors out. Inside `with`, in inference mode; the caller's module is left as it was."""

    def __init__(self, module: torch.nn.Module, structure: Any) -> None:
        super().__init__()
        self.module, self.structure = module, structure

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arguments, keywords = _pytree.tree_unflatten(list(inputs), self.structure)
        return [leaf for leaf in _pytree.tree_leaves(self.module(*arguments, **keywords)) if torch.is_tensor(leaf)]

    def __enter__(self) -> None:
        self.modes = {part: part.training for part in self.modules()}
        self.grad = torch.is_grad_enabled()
        torch.set_grad_enabled(False)
        for part in self.modes:
            part.training = False  # an exported program's module refuses eval()

    def __exit__(self, *_: object) -> None:
        torch.set_grad_enabled(self.grad)
        for part, mode in self.modes.items():
            part.training = mode


def _examples(program: ExportedProgram, input_shape: Sequence[int] | None) -> list[Any]:
    """The inputs that the program was traced with, in shape and type."""
    values = {node.name: node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder"}
    examples: list[Any] = []
    for number, name in enumerate(program.graph_signature.user_inputs):
        value = values.get(name)
        if not isinstance(value, torch.Tensor):
            raise ExportError(f"the program takes a value that is no tensor ({name!r}): export it with tensors only")
        fixed = [size if isinstance(size, int) else None for size in value.shape]
        traced = [
            size if isinstance(size, int) else size.node.hint if axis else 1 for axis, size in enumerate(value.shape)
        ]
        given = input_shape if input_shape and not number else traced if None not in traced else None
        examples.append(torch.zeros(settle(str(name), fixed, given), dtype=value.dtype))
    return examples


def _refuse_training_mode(program: ExportedProgram) -> None:
    """Batch statistics from one sample would convert faithfully, and be wrong."""
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        for argument, value in zip(schema.arguments if schema else (), node.args, strict=False):
            if argument.name in ("train", "training") and value is True:
                raise ExportError(f"the program was exported in training mode ({node.name}): call eval() first")


def _output_names(outputs: Any) -> list[str]:
    named = outputs._asdict() if hasattr(outputs, "_asdict") else outputs
    count = sum(map(torch.is_tensor, _pytree.tree_leaves(outputs)))
    names = [str(key) for key, value in named.items() if torch.is_tensor(value)] if isinstance(named, dict) else []
    if len(names) == count:
        return names
    return [f"output_{number}" for number in range(count)] if count > 1 else ["output"]


def _without_debris(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter notes each node's stack trace, with this machine's paths."""

    def strip(graph: onnx.GraphProto) -> None:
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("metadata_props")
        for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
            strip(attribute.g)

    strip(model.graph)
    return model
