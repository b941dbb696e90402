"""The runtime inside someone else's program."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage

import oddspot
import oddspot_zoo
from helpers import ENGINES, bare, covers, dotted, python, save, texture
from oddspot.blobs import blobs
from oddspot.engines import OpenVino
from oddspot.folders import find_images
from oddspot.frames import decode
from oddspot.modelfile import ModelFile


def test_public_names():
    errors = ["FrameError", "MissingExtraError", "ModelError", "OddspotError"]
    others = ["Defect", "Detector", "ModelInfo", "RegionResult", "Result", "load", "read_info", "score_files"]
    assert sorted(oddspot.__all__) == sorted([*errors, *others, "Alarm", "Watch"])
    assert all(issubclass(getattr(oddspot, name), oddspot.OddspotError) for name in errors)


def test_verdicts(detector, pills):
    results = dict(oddspot.score_files(detector, pills / "test"))
    good = [result for path, result in results.items() if path.parent.name == "good"]
    assert all(result.is_anomalous for path, result in results.items() if path.parent.name != "good")
    assert sum(result.is_anomalous for result in good) <= 1
    assert np.median([result.score for result in good]) < 0.25


@pytest.mark.parametrize(("x", "y"), [(60, 70), (130, 120), (96, 140)])
def test_heatmap_and_boxes_are_in_the_frames_pixels(detector, good, x, y):
    frame = np.kron(dotted(decode(good), x, y, 6), np.ones((3, 3, 1), np.uint8))
    result = detector.score(frame)
    down, across = np.unravel_index(result.heatmap.argmax(), result.heatmap.shape)
    assert np.hypot(across / 3 - x, down / 3 - y) < 12
    assert covers(result.defects[0], 3 * x, 3 * y)
    assert result.defects[0].width < 3 * 90


@given(st.tuples(st.integers(1, 14), st.integers(1, 14)).flatmap(lambda shape: arrays(bool, shape, fill=st.nothing())))
def test_blobs_are_scipys(mask):
    labels, count = ndimage.label(mask)
    expected = [np.flatnonzero(labels == number).tolist() for number in range(1, count + 1)]
    assert [blob.tolist() for blob in blobs(mask)] == expected


def test_the_verdict_alone_does_not_pay_for_the_rest(detector, good, bad):
    result = detector.score(bad)
    assert result.is_anomalous
    assert not {"heatmap", "defects", "regions"} & vars(result).keys()
    assert detector.score(good).defects == ()


def test_a_bare_engine_gets_the_same_score(detector, model, bad):
    outputs = bare(model, detector.engine, [decode(bad)[None]])
    assert outputs["score"].item() == pytest.approx(detector.score(bad).score, abs=1e-5)


def test_eight_threads_equal_one(detector, pills):
    frames = [decode(path) for path in find_images(pills / "test")] * 4
    serial = [detector.score(frame) for frame in frames]
    with ThreadPoolExecutor(8) as pool:
        for alone, together in zip(serial, pool.map(detector.score, frames), strict=True):
            assert alone.score == together.score
            np.testing.assert_array_equal(alone.cells, together.cells)


def test_many_files_at_once_equal_each_alone(detector, pills):
    paths = find_images(pills / "test") * 5
    assert [result.score for _, result in oddspot.score_files(detector, paths, 2)] == [
        detector.score(path).score for path in paths
    ]


def test_memory_does_not_grow_with_each_new_size(detector, good):
    frame = np.asarray(Image.open(good).resize((700, 700)))

    def resident_after(sides):
        for side in sides:
            detector.score(frame[:side, :side])
        gc.collect()
        return psutil.Process().memory_info().rss

    warm = resident_after(range(700, 640, -1))
    assert resident_after(range(200, 600)) - warm < 20e6


def test_a_detector_survives_pickling(model, bad):
    detector = oddspot.load(model, "openvino", threshold=0.9)
    copy = pickle.loads(pickle.dumps(detector))
    assert (copy.engine, copy.threshold, copy.score(bad).score) == ("openvino", 0.9, detector.score(bad).score)


def test_openvino_stays_in_f32(model):
    assert OpenVino(ModelFile.read(model), 1).compiled.get_property("INFERENCE_PRECISION_HINT").to_string() == "f32"


@pytest.mark.parametrize("engine", ENGINES)
def test_no_framework_socket_file_or_print(model, bad, engine, tmp_path):
    code = """
import os, sys
events = []
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if writes or event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.mkdir"):
        events.append((event, arguments))
sys.addaudithook(watch)
import oddspot
assert oddspot.load(sys.argv[1], sys.argv[3]).score(sys.argv[2]).defects
assert not events, events
assert not {"torch", "tensorflow", "keras", "oddspot_export"} & sys.modules.keys()
"""
    clean = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    run = python(code, model, bad, engine, cwd=tmp_path, env=clean)
    assert (run.returncode, run.stdout, run.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"engine": "tensorrt"}, "unknown engine"), ({"threads": 0}, "threads"), ({"threshold": np.nan}, "threshold")],
)
def test_bad_settings_are_named(model, settings, cause):
    with pytest.raises(oddspot.OddspotError, match=cause):
        oddspot.load(model, **settings)


def test_a_missing_extra_names_its_install_command(model):
    run = python(
        "import sys; sys.modules['openvino'] = None; from oddspot_cli.main import main; main()",
        "score",
        model,
        ".",
        "--engine",
        "openvino",
    )
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "pip install '.[openvino]'" in run.stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_a_dead_camera_never_passes(model, good, engine, tmp_path):
    rng = np.random.default_rng(0)
    paper = oddspot_zoo.train(save(tmp_path / "good", (texture(rng, 96, 96) for _ in range(20))), tmp_path / "m.onnx")
    for path, frame in ((model, decode(good)), (paper.path, texture(rng, 96, 96))):
        detector, half = oddspot.load(path, engine), len(frame) // 2
        assert not detector.score(frame).is_anomalous
        dead = [np.full_like(frame, level) for level in (0, 255, frame.mean())]
        dead += [np.concatenate([frame[:half], blank[half:]]) for blank in dead]
        assert all(detector.score(frame).is_anomalous for frame in dead)


def test_a_host_can_still_import_onnx_after_a_load_that_did_without_it(model):
    code = """
import sys, oddspot
oddspot.load(sys.argv[1])
assert "onnx" not in sys.modules
import onnx
onnx.checker.check_model(onnx.load(sys.argv[1]))
assert isinstance(onnx.load(sys.argv[1]).graph.node[0], onnx.NodeProto)
oddspot.load(sys.argv[1])
"""
    assert python(code, model).stderr == ""


def test_the_callers_frames_are_never_written_to(detector, good, bad):
    frames = [decode(path).copy() for path in (good, bad)]
    results = [detector.score(frame) for frame in frames]
    for frame, path in zip(frames, (good, bad), strict=True):
        np.testing.assert_array_equal(frame, decode(path))
        frame[:] = 0  # a camera reuses its buffer
    assert results[1].defects == detector.score(bad).defects
