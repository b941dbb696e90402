"""What a reject says of itself: its reason, and its defects' outlines and sizes."""

import csv
import hashlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import oddspot
import oddspot_bench
import oddspot_zoo
from helpers import FIXTURES, bare, cli, dotted, noisy, texture
from oddspot.frames import FrameSpec, decode
from oddspot.metadata import REASONS
from oddspot.outline import Cutout


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("paper") / "m.onnx"
    return oddspot.load(oddspot_zoo.train([texture(rng, 240, 320) for _ in range(8)], path, mm_per_pixel=0.5).path)


@pytest.mark.parametrize("size", [4, 12, 30])
def test_a_spot_is_outlined_and_measured(paper, size):
    sound = texture(np.random.default_rng(1), 240, 320)
    frame = dotted(sound, 200, 90, size)
    result, truth = paper.score(frame), (frame != sound).any(2)
    frame[:] = 0  # as a camera reuses its buffer
    (defect,) = result.defects
    assert (result.mask & truth).sum() > 0.85 * (result.mask | truth).sum()
    assert (defect.x, defect.y, defect.width) == pytest.approx((200 - size // 2, 90 - size // 2, size), abs=1)
    assert defect.area == result.mask.sum() and defect.area_mm2 == pytest.approx(size**2 / 4, rel=0.15)


def test_millimetres_hold_for_a_resized_frame_and_a_good_frame_has_no_outline(paper):
    sound = texture(np.random.default_rng(1), 240, 320)
    (defect,) = paper.score(dotted(sound, 200, 90, 12).repeat(2, 0).repeat(2, 1)).defects
    assert (defect.area, defect.area_mm2) == pytest.approx((24**2, 36), rel=0.15)
    result = paper.score(sound)
    assert result.reason is None and result.mask.shape == (240, 320) and not result.mask.any()


def test_outlines_match_the_drawn_defects_with_no_stray_box(model, pills):
    assert oddspot_bench.evaluate(model, pills).iou > 0.4  # the heat alone gives 0.2
    detector = oddspot.load(model)
    for path in pills.glob("test/speck/*"):
        assert [defect.area_mm2 for defect in detector.score(path).defects] == [None]


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 12), st.integers(1, 12)),
        elements=st.sampled_from([0, 0.125, 0.5, 0.96875]),
    ),
    st.tuples(st.integers(1, 900), st.integers(1, 900)),
    st.sampled_from([1, 2]),
)
def test_any_heatmap_gives_a_reject_defects_that_make_up_its_mask(paper, cells, size, zoom):
    frame = np.random.default_rng(0).integers(0, 255, (*size, 1), np.uint8)
    info, given_size = replace(paper.info, frame=FrameSpec.of(frame)), (size[0] * zoom, size[1] * zoom)
    result = oddspot.Result(0.5, True, 0.3, given_size, {"heatmap": cells[None, None]}, info, Cutout.of(frame, cells))
    boxed = np.zeros(given_size, bool)
    for each in result.defects:
        boxed[each.y : each.y + each.height, each.x : each.x + each.width] = True
        assert 0 < each.area <= each.width * each.height
    assert result.mask.any() and boxed[result.mask].all()


def test_a_dead_camera_is_told_from_a_missing_part_and_from_a_defect(detector, model, good, bad):
    frame, rng = decode(good), np.random.default_rng(0)
    torn, belt = frame.copy(), np.zeros_like(frame) + frame[:, [0, -1]].mean((0, 1))
    torn[len(torn) // 2 :] = 128
    frames = {
        "no-picture": [0 * frame, 0 * frame + 255, noisy(0 * frame + 3, rng), torn],
        "missing-part": [noisy(belt, rng)],
        "defect": [decode(bad)],
    }
    for reason, each in frames.items():
        assert [detector.score(frame).reason for frame in each] == [reason] * len(each)
        assert REASONS[int(bare(model, detector.engine, [each[0][None]])["reason"].item())] == reason


def test_an_older_file_does_not_guess_at_a_reason():
    detector = oddspot.load(FIXTURES / "format-1.onnx")
    assert detector.score(np.zeros(detector.info.frame.shape, np.uint8)).reason == "unknown"


def test_scores_rows_name_the_model_its_threshold_and_the_reason(model, good, bad):
    about = {"model_sha256": hashlib.sha256(model.read_bytes()).hexdigest(), "threshold": oddspot.load(model).threshold}
    rows = map(json.loads, cli("score", model, good, bad, "--format", "jsonl").stdout.splitlines())
    assert [(row["reason"], row.items() >= about.items()) for row in rows] == [(None, True), ("defect", True)]
    (row,) = csv.DictReader(io.StringIO(cli("score", model, bad, "--format", "csv").stdout))
    assert list(row.values())[-3:] == ["defect", str(about["threshold"]), about["model_sha256"]]
