"""Write a formula once, in NumPy, and get its graph nodes too.

    def energy(x):
        return np.log((x * x).sum(1) + 0.2)

    energy(features)                            # computes
    name_of(energy(traced(graph, name, shape)))  # appends Mul, ReduceSum, Add and Log

The parity gate keeps its meaning: NumPy runs the formula itself, and each engine runs this translation of it.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from oddspot.frames import Array
from oddspot_export.graph.builder import Graph

_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.true_divide: "Div",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
}

type Axes = int | tuple[int, ...]


def traced(graph: Graph, name: str, shape: Sequence[int]) -> Array:
    """A float tensor of `graph` that passes for an array. What has no translation raises an error."""
    return cast(Array, _Traced(graph, name, tuple(shape)))


def name_of(value: Array) -> str:
    """The tensor that a formula gave for `traced` input."""
    return cast(_Traced, value).name


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str, shape: tuple[int, ...]) -> None:
        self.graph, self.name, self.shape = graph, name, shape

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a traced tensor")

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("a traced tensor has no values")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc not in _OPERATORS or method != "__call__" or options:
            return NotImplemented
        return self._node(_OPERATORS[ufunc], ufunc(*map(_ones_like, inputs)), *map(_operand, inputs))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self._concatenate(*arguments, **options) if function is np.concatenate else NotImplemented

    def reshape(self, *shape: int) -> _Traced:
        like = _ones_like(self).reshape(shape)
        return self._node("Reshape", like, self.name, like.shape)

    def swapaxes(self, first: int, second: int) -> _Traced:
        order = list(range(len(self.shape)))
        order[first], order[second] = second, first
        return self._node("Transpose", _ones_like(self).swapaxes(first, second), self.name, perm=order)

    def clip(self, low: float, high: float) -> _Traced:
        return self._node("Clip", _ones_like(self), self.name, _operand(low), _operand(high))

    def max(self, axis: Axes, keepdims: bool = False) -> _Traced:
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: Axes, keepdims: bool = False) -> _Traced:
        return self._reduce("ReduceMin", axis, keepdims)

    def sum(self, axis: Axes, keepdims: bool = False) -> _Traced:
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: Axes, keepdims: bool = False) -> _Traced:
        return self._reduce("ReduceMean", axis, keepdims)

    def _reduce(self, kind: str, axis: Axes, keepdims: bool) -> _Traced:
        like = _ones_like(self).max(axis, keepdims=True) if keepdims else _ones_like(self).max(axis)
        return self._node(kind, like, self.name, np.atleast_1d(axis), keepdims=int(keepdims))

    def _concatenate(self, parts: Sequence[Any], axis: int = 0) -> _Traced:
        like = np.concatenate([_ones_like(part) for part in parts], axis)
        return self._node("Concat", like, *map(_operand, parts), axis=axis)

    def _node(self, kind: str, like: Array, *inputs: Any, **attributes: Any) -> _Traced:
        """`like` is NumPy's own answer on stand-ins, so shapes and their errors are NumPy's."""
        return _Traced(self.graph, getattr(self.graph, kind)(*inputs, **attributes), like.shape)


def _ones_like(value: Any) -> Array:
    return np.ones(getattr(value, "shape", ()), np.float32)


def _operand(value: Any) -> str | Array:
    return value.name if isinstance(value, _Traced) else np.asarray(value, np.float32)
