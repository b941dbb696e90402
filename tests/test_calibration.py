import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddspot_export.detector.calibration import Calibration, Scale
from oddspot_export.detector.int8 import recalibrate
from oddspot_export.detector.outliers import Outliers
from oddspot_export.graph.builder import Graph, start
from oddspot_export.graph.tracing import name_of, traced

distances = st.lists(st.floats(-50, 50), min_size=2, max_size=200).map(np.array)
rates = st.floats(1e-6, 0.5)


@given(distances, rates, rates)
def test_thresholds_are_usable_and_fall_as_the_rate_rises(values, first, second):
    strict, lax = (Calibration.fit(values, values, rate) for rate in sorted([first, second]))
    assert 0 < lax.threshold <= strict.threshold < 0.99
    assert strict.score(np.median(values)) < 0.25


@given(distances, rates)
def test_no_more_held_out_frames_are_rejected_than_the_rate_allows(values, rate):
    calibration = Calibration.fit(values, values, rate)
    assert (calibration.score(values) > calibration.threshold).sum() <= max(1, rate * len(values))


@given(st.floats(-10, 10), st.floats(0.05, 5))
def test_the_graphs_scale_equals_numpys_and_rises_strictly(centre, spread):
    scale, graph = Scale(centre, spread), Graph()
    x = (centre + spread * np.concatenate([-np.geomspace(20, 0.1, 20), np.geomspace(0.1, 1e4, 44)])).astype("f")
    output = name_of(scale.formula(traced(graph, graph.input("x", [64]), [64])))
    scores = start(graph.model(y=(output, [64]))).run({"x": x})["y"]
    assert (np.diff(scores) > 0).all() and scores[0] >= 0 and scores[-1] <= 0.99
    np.testing.assert_allclose(scores, scale(x), atol=1e-5)
    np.testing.assert_allclose(scale.invert(scale(x)), x, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "gumbel"])
def test_the_stated_rate_holds_for_new_frames_whatever_their_distribution(draw):
    sample = getattr(np.random.default_rng(0), draw)
    fits = (Calibration.fit(values, values, 0.05) for values in sample(size=(300, 99)))
    assert np.mean([fit.score(sample(size=200)) > fit.threshold for fit in fits]) == pytest.approx(0.05, abs=0.006)


def test_too_few_images_is_said_plainly():
    assert "Too few images" in Calibration.fit(np.arange(98.0), np.arange(98.0), 0.01).caveats()[0]
    assert Calibration.fit(np.arange(99.0), np.arange(99.0), 0.01).caveats() == []


@given(distances, st.lists(st.floats(-60, 60), min_size=1, max_size=8).map(np.array), rates)
def test_defective_images_never_take_the_threshold_under_its_rate(good, defective, rate):
    calibration = Calibration.fit(good, good, rate)
    assert calibration.below(defective).threshold >= calibration.threshold


def test_defective_images_lift_the_threshold_toward_them_but_gross_ones_only_so_far():
    good = np.random.default_rng(0).normal(size=100)
    calibration = Calibration.fit(good, good)
    near, gross = (calibration.below(np.array([lowest, 90])) for lowest in (good.max() + 1, 80))
    assert calibration.threshold < near.threshold < calibration.score(good.max() + 1)
    assert gross.threshold < calibration.score(6)


@pytest.mark.parametrize("count", [8, 30, 48, 49, 100, 300, 2000])
def test_each_stricter_rate_raises_the_threshold_even_past_a_long_tail(count):
    good = np.random.default_rng(0).lognormal(size=count)
    calibration = Calibration.fit(good, good, beyond=count // 40)
    thresholds = [calibration.at_rate(rate).threshold for rate in (0.1, 0.05, 0.02, 0.01, 0.005, 0.001, 1e-4, 1e-5)]
    assert (np.diff(thresholds) > 0).all()


def test_outliers_are_named_alone_or_in_numbers_and_sound_frames_are_not():
    rng = np.random.default_rng(0)
    assert Outliers.among(np.append(rng.normal(size=20), [15, 30])).defective == [21, 20]
    assert np.mean([len(Outliers.among(rng.gumbel(size=200)).all) for _ in range(100)]) < 2
    mixed = np.append(rng.gumbel(size=180), np.linspace(4, 12, 20))
    assert set(Outliers.among(mixed).all) >= set(range(180, 200))


def test_recalibration_follows_the_shift_and_not_the_training_images():
    held_out = np.random.default_rng(0).normal(size=200)
    old, seen = Calibration.fit(held_out, held_out), np.stack([held_out - 3] * 2, 1)
    new = recalibrate(old, seen, seen + 2)
    assert new.score.invert(new.threshold) == pytest.approx(old.score.invert(old.threshold) + 2, abs=0.01)
