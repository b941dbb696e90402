"""The inputs of someone else's model: their shapes, and values to feed them."""

import math
from collections.abc import Sequence

import numpy as np

from oddspot.frames import MAX_PIXELS, Array
from oddspot.modelfile import ModelFile
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import dtype_of, parse_onnx, shape_of, true_inputs

type Shape = tuple[int, ...]
_IR_TYPES = {"f": "float", "i": "int", "u": "uint"}


def settle(
    name: str, shape: Sequence[int | None] | None, given: Sequence[int] | None, open_side: int | None = None
) -> Shape:
    """A shape with no size left open: `given`, else a batch of 1 and `open_side` for the others."""
    known = [size or 0 for size in shape or ()]
    shown = f"[{', '.join(str(size or '?') for size in known)}]"
    if given is not None:
        fits = len(given) == len(known) and all(size in (0, other) for size, other in zip(known, given, strict=True))
        if (shape is not None and not fits) or min(given) < 1:
            raise ExportError(f"the input shape {list(given)} does not fit input {name}, which is {shown}")
        known = list(given)
    elif shape is None or (0 in known[1:] and open_side is None):
        raise ExportError(f"input {name} has an open shape, {shown}: give one, such as --input-shape 1,3,224,224")
    settled = tuple(size or (open_side or 1 if axis else 1) for axis, size in enumerate(known))
    if math.prod(settled) > 3 * MAX_PIXELS:
        raise ExportError(f"input {name}, {list(settled)}, is over the limit of {3 * MAX_PIXELS:,} values")
    return settled


def ports_of(file: ModelFile) -> dict[str, tuple[Shape, str]]:
    """Each input's shape, with 0 for an open size, and type."""
    if not file.is_ir:
        return {port.name: (shape_of(port), dtype_of(port).name) for port in true_inputs(parse_onnx(file).graph)}
    ports = {}
    for layer in file.outline().iterfind("layers/layer[@type='Parameter']"):
        kind = layer.find("data").get("element_type")
        shape = tuple(max(0, int(dim.text)) for dim in layer.iterfind("output/port/dim"))
        ports[layer.get("name")] = shape, _IR_TYPES[kind[0]] + kind[1:] if kind[0] in _IR_TYPES else "bool"
    return ports


def random_inputs(file: ModelFile, given: Sequence[int] | None, open_side: int | None = None) -> dict[str, Array]:
    """Values for every input; `given` is the first one's shape."""
    rng = np.random.default_rng(0)
    return {
        name: noise(rng, settle(name, shape, None if number else given, open_side), dtype)
        for number, (name, (shape, dtype)) in enumerate(ports_of(file).items())
    }


def noise(rng: np.random.Generator, shape: Shape, dtype: str, low: float = 0, high: float = 1) -> Array:
    """Floats from `low` to `high`; bytes over their range; other integers, which are often indices, 0 or 1."""
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.uniform(low, high, shape), dtype)
    return np.asarray(rng.integers(256 if dtype == "uint8" else 2, size=shape), dtype)
