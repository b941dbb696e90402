"""Backbones, features, and each head on features whose structure is known."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import oddspot
from helpers import ENGINES, FIXTURES, dotted, texture
from oddspot.engines import open_engine
from oddspot.frames import FrameSpec
from oddspot.modelfile import ModelFile
from oddspot_export import Layout
from oddspot_export.detector.writer import write_detector
from oddspot_export.graph.builder import Graph
from oddspot_export.graph.tracing import name_of, traced
from oddspot_export.preprocess.plan import Plan
from oddspot_export.shots import as_shots
from oddspot_zoo.backbones.backbone import MOBILENET_V2, MOBILENET_V3, PIXELS
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature
from oddspot_zoo.heads import residual
from oddspot_zoo.heads.algebra import FLOOR, soft_maximum
from oddspot_zoo.heads.colours import Colours
from oddspot_zoo.heads.critic import Critic
from oddspot_zoo.heads.interface import Evidence, Oddness
from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.pooled import Pooled
from oddspot_zoo.heads.quadratic import Quadratic
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.composed import Composed, Term
from oddspot_zoo.recipes.interface import Job, Needs
from oddspot_zoo.training.lessons import read
from oddspot_zoo.training.steps import calibrate, fit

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


def fitted(head, good, flaw=FLAW):
    marks = np.tile(np.indices(good.shape[2:]).sum(0) % 4 == 0, (40, 1, 1)).astype(np.float32)
    drawn = good[:40] + 6 * np.float32(flaw)[:, None, None] * marks[:, None]
    return head.fit(Evidence(good, np.arange(len(good)), drawn, good[:40], marks))


def embedded(backbone, wanted, view):
    plan = Plan(FrameSpec(*view.shape[2:], 3, "uint8"), view.shape[2:], (0, 255), ())
    return Embedder(backbone.load(), wanted, plan)(view)


def test_mobilenet_v3_gives_timms_outputs():
    """The fixture holds timm's own answer for this pattern: each channel's cell in row 1, column 2."""
    channel, y, x = np.indices((3, 64, 96))
    view = np.float32(0.5 + 0.4 * np.sin(x / 5 + channel) * np.cos(y * x / 300))[None]
    reference = json.loads((FIXTURES / "mobilenetv3_features.json").read_text())
    wanted = [Feature(layer.name, (layer,), layer.stride) for layer in MOBILENET_V3.layers(*reference)]
    found = embedded(MOBILENET_V3, wanted, view)
    for feature in wanted:
        np.testing.assert_allclose(found[feature][0, :, 1, 2], reference[feature.name], atol=5e-3)


def test_blocks_are_means_of_the_pixels_and_a_halved_pass_sees_the_halved_view():
    view = np.random.default_rng(0).random((1, 3, 64, 96), np.float32)
    blocks = [Feature(f"by{side}", (PIXELS,), side) for side in (2, 4, 8)]
    far, near = (Feature("f", MOBILENET_V3.layers("block_5", shrink=shrink), 8 * shrink) for shrink in (2, 1))
    found = embedded(MOBILENET_V3, [*blocks, far], view)
    for feature in blocks:
        side = feature.stride
        means = view.reshape(1, 3, 64 // side, side, 96 // side, side).mean((3, 5))
        np.testing.assert_allclose(found[feature], means, atol=1e-5)
    np.testing.assert_allclose(found[far], embedded(MOBILENET_V3, [near], found[blocks[0]])[near], atol=1e-3)


def test_mobilenet_v2_gives_timms_outputs_in_the_shapes_that_it_states(data):
    reference = np.load(data / "reference/mobilenetv2_features.npz")
    layers = MOBILENET_V2.layers("block_5", "block_9", "block_12", "block_15")
    wanted = [Feature(layer.name, (layer,), layer.stride) for layer in layers]
    found = embedded(MOBILENET_V2, wanted, reference["image"].transpose(2, 0, 1)[None] / np.float32(255))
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


@pytest.mark.parametrize("kind", [Quadratic, Critic])
def test_a_trained_head_finds_a_flaw_in_one_cell_that_is_lost_in_the_noise_of_all_channels(kind):
    rng = np.random.default_rng(0)
    head, good = fitted(kind, features(rng, 100, pose=0)), features(rng, 100, pose=0)
    limit, marked = np.quantile(head.measure(good).distance, 0.9), flawed(good, FLAW, 6)
    assert (head.measure(marked).distance > limit).mean() > 0.8
    plain_good, plain_marked = (np.square(x).sum(1).max((1, 2)) for x in (good, marked))
    assert (plain_marked > np.quantile(plain_good, 0.9)).mean() < 0.6


@pytest.mark.parametrize("kind", [Quadratic, Pooled])
def test_a_gross_defect_that_is_like_no_drawn_flaw_still_counts(kind):
    rng = np.random.default_rng(0)
    head, good = fitted(kind, features(rng, 100)), features(rng, 50)
    other = np.float32(rng.normal(0, 12, (50, CHANNELS)) * (1 - FLAW) - 16 * FLAW)  # the drawn ones' opposite
    assert np.median(head.measure(flawed(good, other, 1)).distance) > head.measure(good).distance.max()


def test_the_pooled_head_finds_a_faint_defect_that_covers_the_view():
    rng = np.random.default_rng(0)
    head, good = fitted(Pooled, features(rng, 100)), features(rng, 50)
    faint = good + np.float32(1.5 * FLAW)[:, None, None]
    assert head.measure(faint).distance.min() > head.measure(good).distance.max()


def lit(rng, count, part=1.0):
    """An orange part on a grey belt, under a lamp that varies by 10%."""
    x = np.full((count, 3, 12, 12), 0.3)
    x[:, :, 3:9, 3:9] = np.array([0.8, 0.5, 0.2])[:, None, None] * np.reshape(part, (-1, 1, 1))
    return np.float32(x * rng.uniform(0.9, 1.1, (count, 1, 1, 1)) + rng.normal(0, 0.01, x.shape))


@pytest.mark.parametrize("part", [0.9, (1, 0.9, 1)], ids=["darker", "redder"])
def test_the_colours_head_tells_a_part_that_changes_from_a_lamp_that_does(part):
    rng = np.random.default_rng(0)
    head = fitted(Colours, lit(rng, 100), np.ones(3))
    assert head.measure(lit(rng, 50, part)).distance.min() > head.measure(lit(rng, 50)).distance.max()


def test_the_colours_head_vetoes_a_darker_part_although_a_lamp_and_a_gamma_together_would_explain_it():
    rng = np.random.default_rng(0)

    def day_two(count):
        steady = lit(rng, count)
        steady *= 0.3 / np.median(steady[:, :, :3], (1, 2, 3), keepdims=True)
        return np.concatenate([lit(rng, count), steady ** np.float32(rng.uniform(0.88, 1.12, (count, 1, 1, 1)))])

    head = fitted(Colours, day_two(100), np.ones(3))
    assert head.measure(lit(rng, 50, 0.85)).veto.min() > 3 > head.measure(day_two(100)).veto.max()


@given(arrays(np.float32, (2, 9), elements=st.floats(-1e4, 1e4, width=32)), st.floats(0.5, 8))
def test_a_soft_maximum_lies_between_the_mean_and_the_maximum(values, sharpness):
    soft = soft_maximum(values, sharpness)
    assert (soft <= values.max(1) + 0.01).all() and (soft >= values.mean(1) - 0.01).all()


def blocks(rng, count):
    """Dark on the left and bright on the right."""
    return (np.where(np.arange(20) < 10, 0.3, 0.9) + rng.normal(0, 0.01, (count, 3, 12, 20))).astype(np.float32)


def test_the_levels_head_sees_a_level_that_is_new_to_its_place_although_one_training_frame_had_it():
    rng = np.random.default_rng(0)
    good, views = blocks(rng, 40), blocks(rng, 4)
    good[7, :, 0, 0] = 0.9
    views[1, :, 0, 0] = views[2, :, 5, 9] = 0.9  # far from the bright half, and beside it
    views[3, :, 11, 19] = 0.3
    vetoes = fitted(Levels, good, np.ones(3)).measure(views).veto
    assert (vetoes > 0).tolist() == [False, True, False, True]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", [Residual, Quadratic, Critic, Pooled, Colours, Levels])
def test_each_heads_nodes_give_what_it_measures(kind, engine):
    rng = np.random.default_rng(0)
    views, flaw = (lit, np.ones(3)) if kind in (Colours, Levels) else (features, FLAW)
    head, x, graph = fitted(kind, views(rng, 40), flaw), views(rng, 1), Graph()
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
        name, needs, backbone = "simple", Needs(folds=3), MOBILENET_V3
        terms = (Term(FromMean, Feature("early", MOBILENET_V3.layers("block_2"), stride=4)),)

    rng = np.random.default_rng(0)
    lessons = read(as_shots(texture(rng, 96, 96) for _ in range(30)), Simple(side=96), Layout(), Job())
    detector = oddspot.load(write_detector(calibrate(fit(lessons), 0.001), tmp_path / "m.onnx").path)
    frame = texture(rng, 96, 96)
    assert [detector.score(each).is_anomalous for each in (frame, dotted(frame, 30, 60))] == [False, True]
    assert detector.info.recipe == "simple" and detector.info.challenge.spot
