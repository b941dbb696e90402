"""Frames whose proportions vary, and choosing the input size for the smallest defect."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import allowed, cli, covers, dotted, rejected, save, texture
from oddspot.modelfile import ModelFile
from oddspot_export import Layout, TrainingError
from oddspot_export.preprocess.camera import frame_size
from oddspot_export.shots import as_shots

WIDTH = 128


def strips(rng, count):
    """From a line-scan camera: as long as each part happens to be."""
    return [texture(rng, length, WIDTH, 1) for length in rng.integers(100, 300, count)]


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    frames = strips(np.random.default_rng(0), 50)
    return oddspot_zoo.train(frames, tmp_path_factory.mktemp("scanned") / "m.onnx", side=128).path


def test_frames_of_any_length_are_scored_and_boxes_are_in_their_own_pixels(scanned):
    assert rejected(scanned, strips(np.random.default_rng(1), 30)) <= allowed(30)
    for length in (90, 200, 330):
        result = oddspot.load(scanned).score(
            dotted(texture(np.random.default_rng(2), length, WIDTH, 1), 90, length - 30)
        )
        assert result.is_anomalous and result.heatmap.shape == (length, WIDTH)
        assert covers(result.defects[0], 90, length - 30)


@pytest.mark.parametrize(("height", "width"), [(200, 256), (200, 96), (40, WIDTH), (900, WIDTH)])
def test_another_cameras_frames_are_refused_even_where_their_proportions_fit(scanned, height, width):
    with pytest.raises(oddspot.FrameError, match=f"a {width}x{height} frame is outside the model's sizes"):
        oddspot.load(scanned).score(texture(np.random.default_rng(0), height, width, 1))


def test_the_sizes_are_shown_survive_an_export_and_leave_the_frame_as_format_1_has_it(scanned, tmp_path):
    sizes = oddspot.read_info(scanned).frame.sizes
    assert f"stretched from {sizes}" in cli("info", scanned).output
    assert oddspot_export.export(scanned, tmp_path / "m.xml").info.frame.sizes == sizes
    stored = json.loads(ModelFile.read(scanned).properties()["oddspot_info"])
    assert list(stored["frame"]) == ["height", "width", "channels", "dtype"]


def test_a_foreign_frame_among_varying_ones_stops_training(tmp_path):
    rng = np.random.default_rng(0)
    with pytest.raises(oddspot.FrameError, match="frame 20: a 640x480 frame is outside"):
        oddspot_zoo.train([*strips(rng, 20), texture(rng, 480, 640, 1)], tmp_path / "m.onnx")


def blank(sizes):
    return as_shots(np.zeros(size, np.uint8) for size in sizes)


def test_two_cameras_with_ragged_crops_are_not_taken_for_one_that_varies():
    assert frame_size(blank((height + rows, 160) for height in (90, 120) for rows in range(4)))[2] is None


@given(st.lists(st.tuples(st.integers(100, 190), st.integers(100, 190)), min_size=5, max_size=40))
def test_the_sizes_hold_every_usual_training_frame_and_the_models_own(found):
    height, width, sizes = frame_size(blank(found))
    assert all(sizes.hold(*size) for size in [*found, (height, width)]) if sizes else (height, width) in found


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    rng = np.random.default_rng(0)
    return save(tmp_path_factory.mktemp("paper"), [texture(rng, 900, 1200, 1) for _ in range(8)], ".bmp")


def test_the_smallest_defect_chooses_tiles_that_catch_it_and_a_large_one_needs_none(paper, tmp_path):
    output = cli("train", paper, "-o", tmp_path / "fine.onnx", "--smallest-defect", 5).output
    info, rng = oddspot.read_info(tmp_path / "fine.onnx"), np.random.default_rng(1)
    assert "For defects of 5 pixels" in output and info.settings["smallest_defect"] == 5
    assert len(info.preprocessing["windows"]) > 1 and max(info.challenge.spot, info.challenge.edge_spot) <= 5

    frames = [dotted(texture(rng, 900, 1200, 1), *rng.integers(5, 895, 2), size=4, level=30) for _ in range(10)]
    assert rejected(tmp_path / "fine.onnx", frames) >= 9
    plain = oddspot_zoo.train(paper, tmp_path / "plain.onnx", smallest_defect=200)
    assert len(plain.info.preprocessing["windows"]) == 1 and plain.info.challenge.faint_spot > info.challenge.faint_spot


def test_a_defect_that_good_parts_show_too_is_refused_with_what_can_be_seen(tmp_path):
    rng = np.random.default_rng(0)
    specks = [np.where(rng.random((64, 64)) < 0.02, 20, texture(rng, 64, 64, 1)[..., 0]) for _ in range(30)]
    with pytest.raises(TrainingError, match=r"no model caught 9 of 10 drawn spots of 1 pixels.*saw them from \d+"):
        oddspot_zoo.train(specks, tmp_path / "m.onnx", smallest_defect=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"smallest_defect": 0}, "1 or more"),
        ({"smallest_defect": 1000}, "larger than the inspected area"),
        ({"smallest_defect": 8, "side": 224}, "chooses side, tile and overlap itself"),
        ({"smallest_defect": 8, "layout": Layout(tile=300)}, "chooses side, tile and overlap itself"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(paper, tmp_path, options, cause):
    with pytest.raises(TrainingError, match=cause):
        oddspot_zoo.train(paper, tmp_path / "m.onnx", **options)


def test_a_defect_that_takes_too_many_tiles_is_refused_before_training(tmp_path):
    with pytest.raises(TrainingError, match="over 1024 tiles"):
        oddspot_zoo.train([np.zeros((4000, 4000), np.uint8)] * 5, tmp_path / "m.onnx", smallest_defect=1)
