"""Other frameworks' models, as an ONNX graph beside a way to run the original."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from oddspot.errors import OddspotError, brief
from oddspot.frames import Array
from oddspot.modelfile import MAX_MODEL_BYTES, ModelFile
from oddspot_export.convert.frameworks import require_framework
from oddspot_export.convert.ports import settle
from oddspot_export.detector.network import Network
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import parse_onnx, shape_of, start, true_inputs
from oddspot_export.quiet import quiet

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin")


@dataclass(frozen=True)
class Source:
    """`model` has fixed input shapes. `run` takes and gives arrays in the order of its inputs and outputs."""

    model: onnx.ModelProto
    run: Callable[..., Sequence[Array]]
    framework: str

    def as_network(self) -> Network:
        """For a model that takes a view and gives the distance, then the map."""

        def run(view: Array) -> tuple[Array, Array]:
            distance, cells = self.run(view)
            return distance, cells

        return Network(self.model, run, self.framework)


def open_source(source: Any, input_shape: Sequence[int] | None = None) -> Source:
    """Convert a file, a SavedModel's folder, an ONNX graph, or a live Keras or PyTorch model."""
    if isinstance(source, onnx.ModelProto):
        return _from_onnx(source, input_shape)
    kind = _kind(source)
    if kind == "onnx":
        return _from_onnx(whole_onnx(ModelFile.read(source)), input_shape)
    require_framework(kind)
    try:
        with quiet():
            if kind == "keras":
                from oddspot_export.convert.sources.from_keras import convert
            else:
                from oddspot_export.convert.sources.from_torch import convert
            return convert(source, input_shape)
    except OddspotError:
        raise
    except Exception as error:  # the frameworks' exception types share no base
        cause: BaseException = error
        while cause.__cause__:  # the outer ones are advice on filing a bug
            cause = cause.__cause__
        name = source if isinstance(source, Path) else type(source).__name__
        raise ExportError(f"cannot convert {name}: {brief(cause)}") from error


def whole_onnx(file: ModelFile) -> onnx.ModelProto:
    """With its weights, which PyTorch's exporter puts in `NAME.onnx.data`. No other file is ever read."""
    side = Path(f"{file.name}.data")
    model = parse_onnx(file, side.name)
    try:
        if side.exists() and side.stat().st_size > MAX_MODEL_BYTES:
            raise ValueError(f"it is over the limit of {MAX_MODEL_BYTES >> 20} MiB")
        onnx.load_external_data_for_model(model, str(side.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ExportError(f"cannot read {side}: {brief(error)}") from error
    return model


def _kind(source: Any) -> str:
    if not isinstance(source, Path):
        torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
        if torch and isinstance(source, torch.nn.Module | torch.export.ExportedProgram):
            return "torch"
        if keras and isinstance(source, keras.Model):
            return "keras"
        raise ExportError(f"cannot convert a {type(source).__name__}: pass a path, a keras.Model or a torch.nn.Module")
    suffix = source.suffix.lower()
    if not source.exists():
        raise ExportError(f"{source} does not exist")
    if (source / "saved_model.pb").is_file():
        return "keras"
    if suffix in _PICKLES:
        raise ExportError(
            f"{source} would have to be unpickled, which can run any code: "
            "save it with torch.export.save as .pt2, or pass the live module to oddspot_export.export"
        )
    kinds = {".keras": "keras", ".pt2": "torch", ".onnx": "onnx"}
    if suffix not in kinds:
        raise ExportError(f"{source} is not a .keras, .pt2 or .onnx file, a SavedModel or an oddspot checkpoint")
    return kinds[suffix]


def _from_onnx(model: onnx.ModelProto, input_shape: Sequence[int] | None) -> Source:
    ports = true_inputs(model.graph)
    engine = start(model)
    for number, port in enumerate(ports):
        shape = settle(port.name, shape_of(port), None if number else input_shape)
        del port.type.tensor_type.shape.dim[:]
        port.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension(dim_value=size) for size in shape)

    def run(*inputs: Array) -> list[Array]:
        return list(engine.run({port.name: value for port, value in zip(ports, inputs, strict=True)}).values())

    return Source(model, run, "the source graph")
