import csv
import io
import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress

import click
import onnx
import pytest
from PIL import Image

import oddspot
from helpers import CLI, ENGINES, cli, python
from oddspot_cli.main import main
from oddspot_export.graph.builder import Graph
from oddspot_export.pictures import DARK_RED


def commands(group=main, path=()):
    for name, command in group.commands.items():
        yield (*path, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_command_has_an_example(path):
    assert f"oddspot {' '.join(path)}" in cli(*path, "--help").stdout.partition("Example")[2]


def test_version_and_help_import_nothing_heavy():
    assert cli("--version").stdout == f"oddspot {oddspot.__version__}\n"
    assert python("import sys, oddspot_cli.main; print('numpy' in sys.modules)").stdout == "False\n"


def test_demo_leaves_a_picture_and_never_writes_among_other_files(tmp_path):
    assert "chip          5       5" in cli("demo", tmp_path / "demo").stdout
    assert Image.open(tmp_path / "demo/result.png").width > 800
    assert "other files" in cli("demo", tmp_path, status=1).stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_one_unreadable_image_is_one_row_and_a_failing_status(model, good, bad, tmp_path, engine):
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:500])
    paths = good, tmp_path / "cut.png", tmp_path / "missing.png", bad
    result = cli("score", model, *paths, "--format", "jsonl", "--engine", engine, status=1)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["path"] for row in rows] == list(map(str, paths))
    always = {"path", "threshold", "model_sha256"}
    assert [set(row) for row in rows[:2]] == [always | {"is_anomalous", "score", "reason"}, always | {"error"}]
    assert [row.get("is_anomalous") for row in rows] == [False, None, None, True]


def test_status_is_0_whatever_the_verdicts_and_boxes_come_on_request(model, bad):
    row = json.loads(cli("score", model, bad, "--format", "jsonl", "--defects").stdout)
    assert row["is_anomalous"] and sorted(row["defects"][0]) == [
        "area",
        "area_mm2",
        "height",
        "score",
        "width",
        "x",
        "y",
    ]


def test_file_names_stay_text(model, bad, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", 'a,"b"\ngood.png']
    for name in names:
        shutil.copy(bad, name)
    rows = list(csv.DictReader(io.StringIO(cli("score", model, ".", "--format", "csv").stdout)))
    assert [(row["path"], row["is_anomalous"]) for row in rows] == [("'=1+1.png", "true"), (names[1], "true")]
    assert len(cli("score", model, ".").stdout.splitlines()) == 3


def test_overlays_keep_images_of_one_name_apart(model, pills, tmp_path):
    cli("score", model, pills / "test", "--overlays", tmp_path)
    assert len(list(tmp_path.glob("*/000.png.overlay.png"))) == 5
    reds = [Image.open(tmp_path / kind / "000.png.overlay.png").getcolors(1 << 20) for kind in ("good", "speck")]
    assert [any(colour == DARK_RED for _, colour in each) for each in reds] == [False, True]


def test_the_threshold_is_read_and_changed_with_no_retraining(model, bad, tmp_path):
    copy = shutil.copy(model, tmp_path)
    before = oddspot.load(copy).score(bad)
    assert float(cli("threshold", copy).stdout) == before.threshold
    cli("threshold", copy, "0.98")
    after = oddspot.load(copy).score(bad)
    assert (after.score, before.is_anomalous, after.is_anomalous) == (before.score, True, False)
    assert "under 0.99" in cli("threshold", copy, "1.5", status=1).stderr
    assert "Too few images" in cli("threshold", copy, "--false-reject-rate", "0.1%").stderr
    assert float(cli("threshold", copy, "--false-reject-rate", "2%").stdout) == before.threshold


def test_info_and_verify(model):
    assert "192x192 colour 8-bit" in cli("info", model).stdout
    assert json.loads(cli("info", model, "--format", "json").stdout)["recipe"] == "fast"
    assert [line.split()[0] for line in cli("verify", model).stdout.splitlines()[1:]] == list(ENGINES)


def test_profile_takes_ours_and_any_other_onnx_file(model, tmp_path):
    rows = json.loads(cli("profile", model, "--format", "json", "--runs", "20").stdout)
    assert [row["engine"] for row in rows] == list(ENGINES)
    for row in rows:
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"] <= row["worst_ms"]
        assert row["load_ms"] > 0 and row["memory_mb"] > 10 and row["cpu"] and row["runs"] == 20
    graph = Graph()
    shape = ["batch", 3, "height", "width"]
    onnx.save(graph.model(y=(graph.Relu(graph.input("x", shape)), shape)), tmp_path / "other.onnx")
    assert "x [1, 3, 224, 224]" in cli("profile", tmp_path / "other.onnx", "--engine", "openvino", "--runs", "5").stdout


def test_a_terminal_gets_progress_bars(pills, tmp_path):
    reader, terminal = pty.openpty()
    command = [*CLI, "train", pills / "test/good", "-o", tmp_path / "m.onnx", "--side", "64"]
    subprocess.run(["stty", "cols", "100", "rows", "30"], stdin=terminal, check=True)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
        assert b"Reading good images" in shown and b"Reading" not in process.stdout.read()


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe"])
def test_ctrl_c_and_a_closed_pipe_end_quietly(model, pills, ending):
    command = [*CLI, "score", model, *[pills / "train"] * 100, "--format", "jsonl"]

    def interruptible():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=interruptible) as process:
        process.stdout.readline()
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert (process.stderr.read(), process.wait() != 0) == (b"", True)
