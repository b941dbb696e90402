"""Someone else's model as a network: from an oddspot view to a distance and a map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import version_converter

from oddspot.errors import brief
from oddspot.frames import LUMA, Array
from oddspot_export.convert.sources import Source
from oddspot_export.detector.network import Network
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import FLOAT, OPSET, Graph, dtype_of, opset_of, shape_of, true_inputs
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD

# The gain and offset that bring a view, 0 to 1, to what a model takes.
SCALES: dict[str, tuple[float | Array, float | Array]] = {
    "0..1": (1.0, 0.0),
    "0..255": (255.0, 0.0),
    "-1..1": (2.0, -1.0),
    "imagenet": (1 / IMAGENET_STD, -IMAGENET_MEAN / IMAGENET_STD),
}
_LUMA = LUMA.reshape(1, 3, 1, 1)


@dataclass(frozen=True)
class ImageInput:
    """How a model takes a picture."""

    size: tuple[int, int]
    channels: int
    channels_last: bool
    dtype: str
    scale: str

    @classmethod
    def of(cls, source: Source, scale: str | None) -> ImageInput:
        port, *others = true_inputs(source.model.graph)
        shape, dtype = shape_of(port), dtype_of(port).name
        if others or len(shape) != 4 or shape[0] != 1 or not {shape[1], shape[3]} & {1, 3}:
            raise ExportError(f"images can be fed only to a model whose one input is one picture, not {list(shape)}")
        scale = scale or ("0..255" if dtype == "uint8" else "0..1")
        if scale not in SCALES:
            raise ExportError(f"unknown scale {scale!r}: choose from {', '.join(SCALES)}")
        last = shape[1] not in (1, 3)
        return cls((shape[1], shape[2]) if last else (shape[2], shape[3]), shape[3 if last else 1], last, dtype, scale)

    def feed(self, view: Array) -> Array:
        gain, offset = SCALES[self.scale]
        x = view * gain + offset
        x = x if self.channels == 3 else (x * _LUMA).sum(1, keepdims=True)
        x = x.clip(0, 255).round() if self.dtype == "uint8" else x
        return np.ascontiguousarray(x.transpose(0, 2, 3, 1) if self.channels_last else x, self.dtype)

    def apply(self, graph: Graph, view: str) -> str:
        """`feed`, as graph nodes."""
        gain, offset = SCALES[self.scale]
        x = graph.Add(graph.Mul(view, gain), offset)
        x = x if self.channels == 3 else graph.ReduceSum(graph.Mul(x, _LUMA), [1])
        x = graph.Round(graph.Clip(x, 0.0, 255.0)) if self.dtype == "uint8" else x
        x = graph.Transpose(x, perm=[0, 2, 3, 1]) if self.channels_last else x
        return graph.Cast(x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))


@dataclass(frozen=True)
class Outputs:
    """Which outputs are the anomaly score and the map. Without a score, the map's peak serves."""

    score: int | None
    map: int | None
    cells: tuple[int, int]

    @classmethod
    def find(cls, source: Source, values: Sequence[Array]) -> Outputs | None:
        names = [port.name for port in source.model.graph.output]
        floats = [number for number, value in enumerate(values) if value.dtype.kind == "f"]
        score = _one([n for n in floats if values[n].size == 1], names, ("score",))
        maps = [n for n in floats if values[n].ndim > 2 and values[n].squeeze().ndim == 2]
        cell_map = _one(maps, names, ("map",))
        if score is None and cell_map is None:
            return None
        rows, columns = (1, 1) if cell_map is None else values[cell_map].squeeze().shape
        return cls(score, cell_map, (rows, columns))

    def pick(self, values: Sequence[Array]) -> tuple[Array, Array]:
        score, cells = (values[number] for number in self.numbers)
        return np.float32(score.max()).reshape(1), cells.astype(np.float32).reshape(1, 1, *self.cells)

    @property
    def numbers(self) -> list[int]:
        present = [number for number in (self.score, self.map) if number is not None]
        return [present[0], present[-1]]


def network_for(source: Source, picture: ImageInput, outputs: Outputs, unit: float) -> Network:
    """The source between a view and its score and map, both divided by `unit`."""
    graph = Graph("w")
    view = picture.apply(graph, graph.input("view", [1, 3, *picture.size]))
    tensors = graph.inline(_modern(source.model), "source/", view)
    score, cells = (graph.Div(graph.Cast(tensors[number], to=FLOAT), unit) for number in outputs.numbers)
    shape = [1, 1, *outputs.cells]
    model = graph.model(
        distance=(graph.ReduceMax(graph.Reshape(score, [-1])), [1]), map=(graph.Reshape(cells, shape), shape)
    )

    def run(view: Array) -> tuple[Array, Array]:
        distance, cell_map = outputs.pick(source.run(picture.feed(view)))
        return distance / unit, cell_map / unit

    return Network(model, run, source.framework)


def _one(numbers: list[int], names: list[str], hints: tuple[str, ...]) -> int | None:
    numbers = [n for n in numbers if not any(word in names[n].lower() for word in ("label", "mask"))]
    hinted = [n for n in numbers if any(hint in names[n].lower() for hint in hints)]
    if len(hinted or numbers) > 1:
        shown = ", ".join(names[number] for number in numbers)
        raise ExportError(f"cannot tell which of {shown} is the anomaly {hints[0]}: put '{hints[0]}' in its name alone")
    return next(iter(hinted or numbers), None)


def _modern(model: onnx.ModelProto) -> onnx.ModelProto:
    """In standard operators of an opset that the preprocessing can share."""
    if custom := [node for node in model.graph.node if node.domain not in ("", "ai.onnx")]:
        raise ExportError(f"{custom[0].domain}.{custom[0].op_type} is not a standard ONNX operator")
    try:
        return model if opset_of(model) >= OPSET else version_converter.convert_version(model, OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise ExportError(f"cannot bring the model to opset {OPSET}: {brief(error)}") from error
