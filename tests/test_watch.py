"""Watch names what has drifted, and nothing else."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import oddspot
from helpers import noisy
from oddspot.drift import Changes, Glance
from oddspot_zoo.demo.drawn import pill
from studies.changes import DRIFTS

SOON = 50


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(11)
    return [pill(rng)[0] for _ in range(SOON)]


@pytest.fixture(scope="module")
def steady(detector, frames):
    return [detector.score(frame) for frame in frames]


def causes(watch, results):
    return [alarm.cause for result in results for alarm in watch.see(result)]


@pytest.mark.parametrize("cause", DRIFTS)
def test_each_drift_is_named_once_and_its_alarm_ends_with_it(detector, frames, steady, cause):
    watch, drifted = oddspot.Watch(detector), [detector.score(DRIFTS[cause](frame)) for frame in frames]
    assert causes(watch, steady[:43]) == []
    assert causes(watch, drifted) == [cause]
    assert causes(watch, drifted) == [] and [alarm.cause for alarm in watch.alarms] == [cause]
    assert causes(watch, steady) == [] and watch.alarms == ()


def test_frozen_frames_are_named_but_a_belt_that_stands_still_is_not(detector, frames, steady):
    rng = np.random.default_rng(0)
    assert causes(oddspot.Watch(detector), steady[:1] * SOON) == ["frozen"]
    assert "frozen" not in causes(oddspot.Watch(detector), (detector.score(noisy(frames[0], rng)) for _ in range(20)))


def test_scores_that_creep_are_named_while_parts_still_pass(detector, steady):
    crept = [replace(each, score=detector.threshold - 0.01 * each.score, is_anomalous=False) for each in steady]
    assert causes(oddspot.Watch(detector), crept) == ["scores"]


@pytest.mark.parametrize("kind", ["crack", "stain"])
def test_a_run_of_defects_is_no_drift(detector, kind):
    rng = np.random.default_rng(0)
    assert causes(oddspot.Watch(detector), (detector.score(pill(rng, kind)[0]) for _ in range(SOON))) == []


def test_a_steady_line_raises_no_alarm_and_takes_no_more_memory(detector, steady):
    watch, order = oddspot.Watch(detector), np.random.default_rng(0).integers(SOON, size=10_000)
    assert causes(watch, (steady[index] for index in order[:80])) == []
    size = len(pickle.dumps(watch))
    assert causes(watch, (steady[index] for index in order[80:])) == []
    assert len(pickle.dumps(watch)) < size + 100


@given(st.floats(0.6, 1.3), st.floats(-4, 4), st.floats(-4, 4))
def test_a_gain_and_a_shift_are_read_back(gain, down, across):
    scene = 0.4 + ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((48, 48)), 2)
    usual = Glance(scene[None, 8:-8, 8:-8], np.ones((2, 4, 4)))
    assert Changes.between(usual, usual._replace(thumbnail=gain * usual.thumbnail)).brightness == pytest.approx(
        np.log(gain)
    )
    moved = usual._replace(thumbnail=gain * ndimage.shift(scene, (down, across))[None, 8:-8, 8:-8])
    assert Changes.between(usual, moved).position == pytest.approx(np.hypot(down, across) / 32, abs=0.004)


def test_another_piece_of_a_texture_is_no_motion():
    noise = np.random.default_rng(0).standard_normal((40, 1, 32, 32))
    usual, *others = (Glance(0.5 + 0.01 * each, np.ones((2, 4, 4))) for each in noise)
    assert {Changes.between(usual, other).position for other in others} == {0}
