"""A formula that is written once in NumPy gives the same as its traced graph, on each engine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ENGINES
from oddspot.engines import open_engine
from oddspot.modelfile import ModelFile
from oddspot_export.graph.builder import Graph
from oddspot_export.graph.tracing import name_of, traced

MATRIX = np.random.default_rng(0).normal(size=(4, 4))
# Each keeps the shape [2, 4, 4], so that any chain of them is a formula.
STEPS = {
    "arithmetic": lambda x: (1 - x) * 2 / 3 + MATRIX[0],
    "divided into": lambda x: 1 / (abs(-x) + 1),
    "from the left": lambda x: MATRIX @ x,
    "from the right": lambda x: x @ MATRIX / 2,
    "with itself": lambda x: x @ x.clip(-0.5, 1),
    "functions": lambda x: np.log(np.sqrt(x * x + 1)) + np.exp(np.minimum(x, 0)),
    "extremes": lambda x: np.maximum(x - x.max(1, keepdims=True), x.min((1, 2)).reshape(-1, 1, 1)),
    "sums": lambda x: x.sum(0) * 0.5 - x.mean((0, -1), keepdims=True) + 0 * x,
    "joined": lambda x: np.concatenate([x, np.ones((len(x), 4, 4))], axis=2).reshape(2, 2, 4, 4).mean(1),
}


@pytest.mark.parametrize("engine", ENGINES)
@given(st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=3))
def test_any_chain_of_steps_gives_what_numpy_does(engine, names):
    graph, x = Graph(), np.random.default_rng(1).normal(size=(2, 4, 4)).astype(np.float32)
    expected, tensor = x, traced(graph, graph.input("x", x.shape), x.shape)
    for name in names:
        expected, tensor = STEPS[name](expected), STEPS[name](tensor)
    file = ModelFile("traced", graph.model(y=(name_of(tensor), tensor.shape)).SerializeToString())
    np.testing.assert_allclose(open_engine(engine, file).run({"x": x})["y"], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("formula", [np.sin, np.median, np.asarray, bool, lambda x: x > 0, lambda x: x.__iadd__(1)])
def test_what_has_no_translation_is_an_error_and_never_a_constant(formula):
    with pytest.raises(TypeError):
        formula(traced(Graph(), "x", [1, 3]))
