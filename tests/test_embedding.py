"""The examples and a Dask cluster."""

import json
import os
import shutil
import signal
import sys

import cv2
import distributed
import openvino
import pytest
from PIL import Image

import oddspot
import oddspot_bench
import oddspot_export
from helpers import ROOT, cli, need, run
from oddspot.folders import find_images


def decisions(*arguments):
    return [line.split()[1] for line in run(sys.executable, ROOT / "examples/line_loop.py", *arguments).splitlines()]


def test_the_line_loop_ejects_what_it_cannot_inspect_and_changes_product(model, good, bad, tmp_path):
    folder = tmp_path / "frames"
    folder.mkdir()
    for number, data in enumerate([good.read_bytes(), bad.read_bytes(), b"torn", bad.read_bytes(), good.read_bytes()]):
        (folder / f"{number}.png").write_bytes(data)
    oddspot_export.set_threshold(lax := shutil.copy(model, tmp_path), 0.98)
    assert decisions(model, folder, "--change", 3, lax) == ["PASS", "EJECT", "EJECT", "PASS", "PASS"]
    assert decisions(model, folder, "--change", 3, "missing.onnx")[3:] == ["EJECT", "EJECT"]


def test_the_line_loop_reads_video(model, good, bad, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "belt.avi"), cv2.VideoWriter_fourcc(*"FFV1"), 10, (192, 192))
    for path in (good, bad, good):
        video.write(cv2.imread(str(path)))
    video.release()
    assert decisions(model, tmp_path / "belt.avi") == ["PASS", "EJECT", "PASS"]


def test_cpp_gets_pythons_scores_on_both_engines(model, good, bad, tmp_path):
    need(shutil.which("cmake") and "ONNXRUNTIME_ROOT" in os.environ, "needs cmake, and ONNXRUNTIME_ROOT set")
    engines = (
        f"-DONNXRUNTIME_ROOT={os.environ['ONNXRUNTIME_ROOT']}",
        f"-DOpenVINO_DIR={openvino.utils.get_cmake_path()}",
    )
    run("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, *engines)
    run("cmake", "--build", tmp_path, "--parallel", 2)
    frames = [tmp_path / name for name in ("good.ppm", "bad.ppm", "small.ppm")]
    for image, path in zip((Image.open(good), Image.open(bad), Image.new("RGB", (64, 64))), frames, strict=True):
        image.save(path)
    ir = oddspot_export.export(model, tmp_path / "m.xml").path
    expected = [oddspot.load(model).score(path).score for path in (good, bad)]
    for program, file in (("score_onnxruntime", model), ("score_openvino", model), ("score_openvino", ir)):
        rows = [line.split() for line in run(tmp_path / program, file, *frames, status=1).splitlines()]
        assert [row[0] for row in rows] == ["good", "REJECT", "ERROR"]
        assert [float(row[1]) for row in rows[:2]] == pytest.approx(expected, abs=1e-3)


def test_each_image_has_one_row_when_a_worker_is_killed_midway(model, pills, tmp_path):
    detector = oddspot.load(model)
    paths = [*find_images(pills / "train") * 6, tmp_path / "missing.png"]
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings, silence_logs=50) as cluster:
        victim = next(iter(cluster.workers.values())).pid
        rows = []
        for row in oddspot_bench.score_on_cluster(detector, paths, cluster.scheduler_address):
            rows.append(row)
            if len(rows) == 50:
                os.kill(victim, signal.SIGKILL)
        printed = cli("score", model, paths[0], "--scheduler", cluster.scheduler_address, "--format", "jsonl").stdout
    assert [path for path, _ in rows] == paths
    assert [result.score for _, result in rows[:-1]] == [detector.score(path).score for path in paths[:60]] * 6
    assert isinstance(rows[-1][1], oddspot.FrameError)
    assert json.loads(printed)["score"] == pytest.approx(rows[0][1].score, abs=1e-6)
