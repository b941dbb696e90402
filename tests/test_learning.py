"""Learning from real defects, from accepted frames and from a day's good ones."""

import shutil

import numpy as np
import pytest

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import allowed, cli, link, product, rejected, save
from oddspot.frames import decode
from oddspot_export import TrainingError
from oddspot_zoo.demo.drawn import pill
from oddspot_zoo.heads.taught import Shown, Taught
from oddspot_zoo.recipes.teaching import weights_for


def drawn(seed, count, kind="good"):
    rng = np.random.default_rng(seed)
    return [pill(rng, kind)[0] for _ in range(count)]


def browner(frames):
    return [(frame * [0.9, 0.75, 0.6]).astype(np.uint8) for frame in frames]


@pytest.mark.parametrize("patch", [0, 0.5])
def test_a_taught_head_finds_the_shown_direction_wherever_it_lies(patch):
    rng = np.random.default_rng(0)
    good, new, shown, bad = (rng.standard_normal((n, 20, 4, 4), np.float32) for n in (200, 50, 8, 50))
    shown[:, 3, 0, 1] += 9
    bad[:, 3, 2, 2] += 9
    heat = np.zeros((8, 16), np.float32)
    heat[:, 1] = 1
    head = Taught.fit(good, Shown(shown, heat), patch)
    assert np.median(head.measure(bad).distance) > 2 > np.quantile(head.measure(new).distance, 0.8)
    others = Taught.fit(good, Shown(shown[1:], heat[1:]), patch)
    assert head.left_out[0] == pytest.approx(others.measure(shown[:1]).distance[0], abs=1e-3)


def test_defects_weigh_up_the_terms_that_see_them_and_silence_none():
    good = np.random.default_rng(0).standard_normal((3, 500))
    weights = weights_for(np.array([1.0, 1.0, 0.0]), good, np.array([[-1.0], [3.0], [0.0]]).repeat(10, 1))
    assert weights[1] > 2 * weights[0] > 0 and weights[2] < 0.2 * weights[0]


def test_ten_real_defects_teach(data, tmp_path):
    training, good, bad = product(data / "wild/lemon")
    shown, others = bad[::12], [path for path in bad if path not in bad[::12]]
    folder = link(tmp_path / "good", training[::3])
    plain = oddspot_zoo.train(folder, tmp_path / "plain.onnx")
    printed = cli("train", folder, "-o", tmp_path / "m.onnx", "--defective", link(tmp_path / "bad", shown)).stderr
    assert "of 10 defective images, each judged by a fit that had not seen it" in printed
    assert rejected(tmp_path / "m.onnx", others) > rejected(plain.path, others) + 0.15 * len(others)
    assert rejected(tmp_path / "m.onnx", good) <= allowed(len(good))


def test_accepted_frames_let_their_lot_pass_and_defects_are_still_caught(pills, model, tmp_path):
    lot, (_, good, bad) = browner(drawn(1, 60)), product(pills)
    assert rejected(model, lot) > 50
    folder = link(tmp_path / "good", product(pills)[0])
    accepted = save(folder / "passed", browner(drawn(2, 10)))  # inside the good folder, where screening would refuse it
    trained = oddspot_zoo.train(folder, tmp_path / "m.onnx", accepted=accepted)
    assert (trained.images, trained.odd_images) == (70, ())
    assert rejected(trained.path, accepted.iterdir()) == 0
    assert rejected(trained.path, [*lot, *good]) <= allowed(72, 0.03)
    assert rejected(trained.path, [*bad, *browner(map(decode, bad))]) >= 2 * len(bad) - 1
    with pytest.raises(TrainingError, match="both defective and accepted"):
        oddspot_zoo.train(folder, tmp_path / "m.onnx", accepted=accepted, defective=accepted)


def test_new_good_frames_set_the_threshold_and_leave_the_scores(model, good, bad, tmp_path):
    path, before = shutil.copy(model, tmp_path), oddspot.load(model)
    folder = save(tmp_path / "monday", [*drawn(3, 130), *drawn(4, 2, "crack")])
    printed = cli("threshold", path, "--images", folder, "--false-reject-rate", "1%")
    after = oddspot.load(path)
    assert float(printed.stdout) == after.threshold == after.info.challenge.threshold != before.threshold
    assert "130.png" in printed.stderr and "131.png" in printed.stderr and "Too few" not in printed.stderr
    assert [after.score(each).score for each in (good, bad)] == [before.score(each).score for each in (good, bad)]
    assert rejected(path, drawn(5, 200)) <= allowed(200, 0.01) and after.score(bad).is_anomalous
    assert oddspot_export.set_threshold(path, false_reject_rate=0.001)[0].threshold > after.threshold


def test_frames_that_would_set_a_wrong_threshold_are_refused_and_the_file_is_kept(model, pills, tmp_path):
    path = shutil.copy(model, tmp_path / "m.onnx")
    causes = {
        "was trained on 55 of these 60": pills / "train",
        "show 3 different parts": drawn(6, 3) * 10,
        "far from what the model learnt": [255 - frame for frame in drawn(7, 10)],
    }
    for cause, images in causes.items():
        with pytest.raises(TrainingError, match=cause):
            oddspot_zoo.recalibrate(path, images)
    assert path.read_bytes() == model.read_bytes()
    assert "either" in cli("threshold", path, 0.3, "--images", pills / "test/good", status=2).stderr
