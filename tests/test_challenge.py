"""Every detector is challenged with drawn spots before it is written."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import FIXTURES, cli, product, rejected, save, texture
from oddspot.frames import FrameSpec, decode
from oddspot.metadata import Box
from oddspot.modelfile import ModelFile
from oddspot_export import Layout, Ring, TrainingError
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.spots import Placer, drawn
from oddspot_export.detector.writer import write_detector
from oddspot_export.preprocess.plan import Plan, pack_mask
from oddspot_export.shots import as_shots


def with_disc(frame, x, y, diameter):
    down, across = np.indices(frame.shape[:2]) + 0.5
    disc = np.hypot(across - x, down - y) <= diameter / 2
    marked = frame.copy()
    marked[disc] = frame[disc].mean(0) + (127 if frame[disc].mean() < 127 else -127)
    return marked


def test_training_ends_with_what_the_model_sees_and_the_file_keeps_it(pills, tmp_path):
    printed = cli("train", pills / "train", "-o", tmp_path / "m.onnx").stdout
    found = oddspot.read_info(tmp_path / "m.onnx").challenge
    sentence = f"catches 9 of 10 drawn spots from {found.spot} pixels; at the edge, from {found.edge_spot}"
    assert sentence in printed.splitlines()[-1] and sentence in cli("info", tmp_path / "m.onnx").stdout
    assert json.loads(cli("info", tmp_path / "m.onnx", "--format", "json").stdout)["challenge"]["spot"] == found.spot
    assert oddspot_export.export(tmp_path / "m.onnx", tmp_path / "m.xml").info.challenge == found
    cli("threshold", tmp_path / "m.onnx", "0.9")
    assert f"earlier threshold of {found.threshold}" in cli("info", tmp_path / "m.onnx").stdout


def test_a_file_from_before_the_challenge_claims_nothing():
    assert "Challenge" not in cli("info", FIXTURES / "format-1.onnx").stdout


def test_the_figure_holds_on_other_frames_and_not_for_far_smaller_spots(data, tmp_path):
    trained = oddspot_zoo.train(data / "suite/hazelnut/train", tmp_path / "m.onnx")
    rng, frames = np.random.default_rng(0), [decode(path) for path in product(data / "suite/hazelnut")[1]]

    def caught(size, at_edge=False):
        places = rng.uniform(size / 2, 448 - size / 2, (len(frames), 2))
        places[:, 0] = rng.choice([size / 2, 448 - size / 2], len(frames)) if at_edge else places[:, 0]
        marked = [with_disc(frame, *place, size) for frame, place in zip(frames, places, strict=True)]
        return rejected(trained.path, marked) / len(frames)

    found = trained.info.challenge
    assert min(caught(found.spot), caught(found.edge_spot, at_edge=True)) >= 0.8
    assert caught(found.spot / 2.5) < 0.9


def test_the_figure_is_in_the_frames_pixels_and_tiles_improve_it(tmp_path):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, 64, 64, 1).repeat(16, 0).repeat(16, 1) for _ in range(12)), ".bmp")
    whole, tiled = (
        oddspot_zoo.train(folder, tmp_path / "m.onnx", layout=layout, side=96).info.challenge.spot
        for layout in (Layout(), Layout(tile=300))
    )
    assert whole >= 1024 // 96 and tiled < whole


def at_threshold(model, threshold, unseen):
    candidate = Candidate.of(ModelFile.read(model))
    blueprint = replace(candidate.blueprint, calibration=replace(candidate.blueprint.calibration, threshold=threshold))
    return replace(candidate, blueprint=blueprint, unseen=as_shots(unseen))


@pytest.mark.parametrize(("threshold", "cause"), [(0.98, "blind.* of 20 drawn spots"), (0.001, "rejects good frames")])
def test_a_blind_or_trigger_happy_model_is_not_written(model, pills, tmp_path, threshold, cause):
    target = shutil.copy(model, tmp_path / "m.onnx")
    with pytest.raises(TrainingError, match=cause):
        write_detector(at_threshold(model, threshold, product(pills)[1]), target)
    assert target.read_bytes() == model.read_bytes()


def test_a_weak_model_is_written_with_its_figure(model, pills, tmp_path):
    found = write_detector(at_threshold(model, 0.7, product(pills)[1]), tmp_path / "m.onnx").info.challenge
    assert found.threshold == 0.7 and (found.spot or found.largest) > oddspot.read_info(model).challenge.spot


FRAME = FrameSpec(120, 160, 1, "uint8")
MASKED = np.tile(np.arange(160) >= 100, (120, 1))
AREAS = {
    "whole": (Plan(FRAME, (32, 32), (0, 255), (Box(0, 0, 160, 120),)), np.ones((120, 160), bool)),
    "masked": (Plan(FRAME, (32, 32), (0, 255), (Box(0, 0, 160, 120),), mask=pack_mask(MASKED)), ~MASKED),
    "ring": (
        Plan(FRAME, (32, 32), (0, 255), (Box(0, 0, 220, 30),), ring=Ring(80, 60, 20, 50)),
        np.abs(np.hypot(*(np.indices((120, 160)) + 0.5 - [[[60]], [[80]]])) - 35) <= 16,
    ),
}


@given(st.sampled_from(sorted(AREAS)), st.integers(2, 24), st.booleans(), st.integers(0, 1000))
def test_a_spot_lies_whole_in_the_inspected_area_and_at_the_edge_touches_its_border(name, size, at_edge, seed):
    (plan, inspected), frame = AREAS[name], np.full(FRAME.shape, 200, np.uint8)
    with drawn(frame, [Placer(plan).place(size, 0.5, at_edge, np.random.default_rng(seed))], plan.levels):
        disc = frame[..., 0] != 200
    assert (frame == 200).all()
    assert disc.sum() == pytest.approx(np.pi * size**2 / 4, rel=0.3) and inspected[disc].all()
    assert not at_edge or ndimage.distance_transform_edt(np.pad(inspected, 1))[1:-1, 1:-1][disc].min() < 4
