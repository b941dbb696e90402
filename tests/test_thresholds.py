"""What the options about the threshold do, and that every option acts or is refused."""

import csv
import io
import shutil

import numpy as np
import pytest

import oddspot
import oddspot_zoo
from helpers import allowed, cli, link, product, rejected
from oddspot.frames import decode
from oddspot_zoo.demo.drawn import pill


def test_a_stricter_rate_raises_a_stored_threshold(data, tmp_path):
    path = oddspot_zoo.train(data / "suite/pill/train", tmp_path / "m.onnx").path
    rates = "5%", "2%", "1%", "0.5%", "0.1%"
    thresholds = [float(cli("threshold", path, "--false-reject-rate", rate).stdout) for rate in rates]
    assert (np.diff(thresholds) > 0).all()


def test_subtle_defects_do_not_override_the_rate(pills, model, tmp_path):
    frames = [decode(path).copy() for path in sorted(pills.glob("test/good/*"))[:6]]
    for frame in frames:
        frame[60:64, 90:94] -= 4
    trained = oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", defective=frames, false_reject_rate=0.005)
    rng = np.random.default_rng(7)
    assert trained.info.calibration["false_reject_rate"] == 0.005
    assert rejected(trained.path, (pill(rng)[0] for _ in range(200))) <= allowed(200, 0.005)


def test_a_good_image_among_the_defective_is_named_and_does_no_harm(pills, model, tmp_path):
    detector, specks, (_, good, bad) = oddspot.load(model), sorted(pills.glob("test/speck/*")), product(pills)
    stray = min(good, key=lambda path: detector.score(path).score)
    mixed = oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", defective=link(tmp_path / "bad", [*specks, stray]))
    assert any("good part" in note and note.endswith("003.png") for note in mixed.notes)
    rng = np.random.default_rng(7)
    assert rejected(mixed.path, (pill(rng)[0] for _ in range(100))) <= allowed(100)
    assert rejected(mixed.path, bad) == len(bad)


@pytest.mark.parametrize(("text", "advice"), [("0.5", "0.5% or 50%"), ("0,1", "0,1% or 10%"), ("2", "write 2%")])
def test_a_rate_that_could_be_a_percentage_is_refused(model, tmp_path, text, advice):
    copy = shutil.copy(model, tmp_path)
    assert advice in cli("threshold", copy, "--false-reject-rate", text, status=2).stderr
    assert len({cli("threshold", copy, "--false-reject-rate", same).stdout for same in ("0.005", "0,5 %", "0.5%")}) == 1


@pytest.mark.parametrize(
    ("option", "value"), [("--images", "train"), ("--scale", "0..255"), ("--input-shape", "1,3,160,160")]
)
def test_export_refuses_an_option_that_would_do_nothing(model, pills, tmp_path, monkeypatch, option, value):
    monkeypatch.chdir(pills)
    assert (
        f"{option} would have no effect"
        in cli("export", model, "-o", tmp_path / "m.onnx", option, value, status=1).stderr
    )


def test_score_gives_the_boxes_in_every_format(model, bad):
    box = oddspot.load(model).score(bad).defects[0]
    text = f"{box.width}x{box.height} at {box.x},{box.y}"
    (row,) = csv.DictReader(io.StringIO(cli("score", model, bad, "--format", "csv", "--defects").stdout))
    assert row["defects"].startswith(text) and text in cli("score", model, bad, "--defects").stdout
    assert "no effect" in cli("score", model, bad, "--workers", 1, "--scheduler", "tcp://127.0.0.1:1", status=2).stderr
