"""Backbones, features, and each head on features whose structure is known."""

from dataclasses import dataclass

import numpy as np
import pytest

import oddspot
from helpers import ENGINES, dotted, texture
from oddspot.engines import open_engine
from oddspot.frames import FrameSpec
from oddspot.modelfile import ModelFile
from oddspot_export import Layout
from oddspot_export.detector.writer import write_detector
from oddspot_export.graph.builder import Graph
from oddspot_export.graph.tracing import name_of, traced
from oddspot_export.preprocess.plan import Plan
from oddspot_export.shots import as_shots
from oddspot_zoo.backbones.backbone import MOBILENET_V2
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature
from oddspot_zoo.heads import residual
from oddspot_zoo.heads.algebra import FLOOR
from oddspot_zoo.heads.gaussian import Gaussian
from oddspot_zoo.heads.interface import Evidence, Oddness
from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.composed import Composed, Term
from oddspot_zoo.recipes.interface import Job, Needs
from oddspot_zoo.training.steps import calibrate, fit, read

CHANNELS, ROWS, COLUMNS = 104, 6, 8
POSES = np.random.default_rng(0).normal(size=(3, 8, ROWS, COLUMNS))
FLAW = np.eye(CHANNELS)[50]


def features(rng, count, pose=1.0):
    """Unit noise, and three strong patterns over the whole map in the first channels, as a part's pose gives."""
    x = rng.normal(size=(count, CHANNELS, ROWS, COLUMNS))
    x[:, :8] += np.tensordot(rng.normal(0, 3 * pose, (count, 3)), POSES, 1)
    return x.astype(np.float32)


def flawed(x, direction, size=8):
    marked = x.copy()
    marked[:, :, 2, 5] += size * direction
    return marked


def fitted(head, good):
    blank = np.zeros_like(good[:40])
    changes = blank + FLAW[:, None, None].astype("f") * (np.indices((ROWS, COLUMNS)).sum(0) % 4 == 0)
    return head.fit(Evidence(good, np.arange(len(good)), changes))


def test_the_backbone_gives_timms_outputs_in_the_shapes_that_it_states(data):
    reference = np.load(data / "reference/mobilenetv2_features.npz")
    layers = MOBILENET_V2.layers("block_5", "block_9", "block_12", "block_15")
    wanted = [Feature(layer.name, (layer,), layer.stride) for layer in layers]
    embedder = Embedder(MOBILENET_V2.load(), wanted, Plan(FrameSpec(128, 128, 3, "uint8"), (128, 128), (0, 255), ()))
    found = embedder(reference["image"].transpose(2, 0, 1)[None] / np.float32(255))
    for feature in wanted:
        assert found[feature].shape[1:] == feature.shape((128, 128))
        np.testing.assert_allclose(found[feature][0], reference[feature.name].squeeze(), atol=1e-3)


@pytest.fixture(scope="module")
def head():
    return fitted(Residual, features(np.random.default_rng(0), 100))


def test_the_residual_head_computes_the_equations_that_it_states(head):
    x = features(np.random.default_rng(1), 4)
    y = head.whiten.astype(float) @ x.reshape(4, CHANNELS, -1) - head.mean
    leading = y[:, : residual.LEADING].reshape(4, -1)
    y[:, : residual.LEADING] -= (leading @ head.basis.T @ head.basis).reshape(4, residual.LEADING, -1)
    energies = np.square(head.emphasis @ y).sum(1) + FLOOR
    np.testing.assert_allclose(head.measure(x).distance, head.standardise(energies), atol=1e-3)
    np.testing.assert_allclose(head.basis @ head.basis.T, np.eye(residual.COMPONENTS), atol=1e-3)


def test_the_residual_head_scores_new_good_views_as_it_expects_whatever_their_pose(head):
    for pose in (1, 3):
        distances = head.measure(features(np.random.default_rng(1), 200, pose)).distance
        assert abs(np.median(distances)) < head.spread


def test_the_residual_head_finds_a_local_flaw_and_favours_what_blemishes_change(head):
    good = features(np.random.default_rng(1), 50)
    shown, other = (head.measure(flawed(good, direction)) for direction in (FLAW, np.roll(FLAW, 1)))
    assert shown.distance.min() > head.measure(good).distance.max()
    assert (shown.cells.reshape(50, -1).argmax(1) == 2 * COLUMNS + 5).all()
    assert shown.distance.mean() > other.distance.mean() + head.spread


def test_the_gaussian_head_has_unit_energy_on_good_views_and_peaks_at_a_flaw():
    rng = np.random.default_rng(0)
    head, good = fitted(Gaussian, features(rng, 100)), features(rng, 50)
    assert np.exp(head.measure(good).cells).mean() == pytest.approx(1 + FLOOR, abs=0.05)
    assert (head.measure(flawed(good, FLAW, 15)).cells.reshape(50, -1).argmax(1) == 2 * COLUMNS + 5).all()


def blocks(rng, count):
    """Dark on the left and bright on the right."""
    return (np.where(np.arange(20) < 10, 0.3, 0.9) + rng.normal(0, 0.01, (count, 3, 12, 20))).astype(np.float32)


def test_the_levels_head_sees_a_level_that_is_new_to_its_place_although_one_training_frame_had_it():
    rng = np.random.default_rng(0)
    good, views = blocks(rng, 40), blocks(rng, 4)
    good[7, :, 0, 0] = 0.9
    views[1, :, 0, 0] = views[2, :, 5, 9] = 0.9  # far from the bright half, and beside it
    views[3, :, 11, 19] = 0.3
    distances = Levels.fit(Evidence(good, np.arange(40), good[:0])).measure(views).distance
    assert (distances > 0).tolist() == [False, True, False, True]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", [Residual, Gaussian, Levels])
def test_each_heads_nodes_give_what_it_measures(kind, engine):
    rng = np.random.default_rng(0)
    head, x, graph = fitted(kind, features(rng, 40)), features(rng, 1), Graph()
    expected = {name: values for name, values in vars(head.measure(x)).items() if values is not None}
    nodes = vars(head.measure(traced(graph, graph.input("x", x.shape), x.shape)))
    model = graph.model(**{name: (name_of(nodes[name]), values.shape) for name, values in expected.items()})
    actual = open_engine(engine, ModelFile("head", model.SerializeToString())).run({"x": x})
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-4, atol=1e-4)


def test_a_new_head_and_recipe_need_nothing_but_themselves(tmp_path):
    """The example of docs/architecture.md."""

    @dataclass(frozen=True)
    class FromMean:
        mean: np.ndarray
        spread = 1.0

        @classmethod
        def fit(cls, evidence):
            return cls(evidence.good.mean(0))

        def measure(self, features):
            cells = np.log(abs(features - self.mean).mean(1, keepdims=True))
            return Oddness(cells.max((1, 2, 3)), cells)

    class Simple(Composed):
        name, needs, backbone = "simple", Needs(folds=3), MOBILENET_V2
        terms = (Term(FromMean, Feature("early", MOBILENET_V2.layers("block_2"), stride=4)),)

    rng = np.random.default_rng(0)
    lessons = read(as_shots(texture(rng, 96, 96) for _ in range(30)), Simple(side=96), Layout(), Job())
    detector = oddspot.load(write_detector(calibrate(fit(lessons), 0.001), tmp_path / "m.onnx").path)
    frame = texture(rng, 96, 96)
    assert [detector.score(each).is_anomalous for each in (frame, dotted(frame, 30, 60))] == [False, True]
    assert detector.info.recipe == "simple" and detector.info.challenge.spot
