"""`train` with the default recipe."""

import shutil

import numpy as np
import pytest
from PIL import Image

import oddspot
import oddspot_bench
import oddspot_export
import oddspot_zoo
from helpers import ENGINES, allowed, bare, dotted, link, product, python, rejected, save, texture
from oddspot.folders import find_images
from oddspot.frames import decode
from oddspot_export import TrainingError
from oddspot_zoo.backbones.backbone import MOBILENET_V3


def test_real_products_keep_the_promised_rate_and_catch_their_defects(data, tmp_path):
    # Each product's least AUROC and share of defects caught.
    floors = {"bottle": (0.99, 0.95), "hazelnut": (0.99, 0.95), "screw": (0.95, 0.75)}
    floors |= {"transistor": (0.98, 0.7), "paper_brg03": (0.97, 0.8), "pill": (0.99, 0.95)}
    rejects = good = 0
    for name, (area, caught) in floors.items():
        trained = oddspot_zoo.train(data / "suite" / name / "train", tmp_path / f"{name}.onnx")
        result = oddspot_bench.evaluate(trained.path, data / "suite" / name, pixels=False)
        assert result.auroc >= area and 1 - result.escapes.rate >= caught, name
        rejects, good = rejects + result.false_rejects.count, good + result.false_rejects.total
    assert rejects <= allowed(good)  # pooled, since one product has too few good images to tell 2% from 10%


@pytest.mark.parametrize(("width", "height"), [(45, 37), (100, 210), (280, 96), (512, 256), (640, 640)])
def test_any_proportions_train_undistorted_and_agree_across_engines(tmp_path, width, height):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, height, width) for _ in range(12)))
    trained = oddspot_zoo.train(folder, tmp_path / "m.onnx", false_reject_rate=0.001)
    rows, columns = trained.info.preprocessing["view"]
    assert columns / rows == pytest.approx(width / height, rel=0.06)
    sound = texture(rng, height, width)
    for frame, verdict in ((sound, False), (dotted(sound, width // 3, height // 2, width // 10), True)):
        result = oddspot.load(trained.path).score(frame)
        assert result.is_anomalous == verdict
        for engine in ENGINES:
            assert bare(trained.path, engine, [frame[None]])["score"].item() == pytest.approx(result.score, abs=1e-3)


def test_one_defective_among_twenty_is_named_and_not_learnt(pills, good, bad, tmp_path):
    folder = save(tmp_path / "good", map(decode, find_images(pills / "train")[:19]))
    shutil.copy(bad, folder / "007b.png")
    trained = oddspot_zoo.train(folder, tmp_path / "m.onnx")
    assert [path.name for path, _ in trained.odd_images] == ["007b.png"]
    assert "Too few images" in " ".join(trained.notes)
    assert [oddspot.load(trained.path).score(path).is_anomalous for path in (good, bad)] == [False, True]


def test_a_products_whole_folder_teaches_only_its_good_images(pills, model, tmp_path):
    shutil.copytree(pills / "train/good", tmp_path / "模型/OK")
    shutil.copytree(pills / "test/chip", tmp_path / "模型/NG")
    (tmp_path / "模型/OK/Thumbs.db").touch()
    for folder in (pills, tmp_path / "模型"):
        assert oddspot_zoo.train(folder, tmp_path / "m.onnx").path.read_bytes() == model.read_bytes()


def test_a_checkpoint_exports_to_the_same_detector(pills, bad, tmp_path):
    trained = oddspot_zoo.train(pills / "test/good", tmp_path / "a.onnx", checkpoint=tmp_path / "run", side=96)
    again = oddspot_export.export(tmp_path / "run", tmp_path / "b.onnx")
    assert again.path.read_bytes() == trained.path.read_bytes()


def test_backbones_come_from_a_named_folder_with_no_framework_or_network(pills, tmp_path):
    shutil.copy(MOBILENET_V3.weights.path(), tmp_path / "model.safetensors")
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "tensorflow", "keras", "requests", "openvino"]))
import oddspot_zoo
oddspot_zoo.train(sys.argv[1], "m.onnx", backbones=".", side=64)
"""
    assert python(code, pills / "test/good", cwd=tmp_path).stderr == ""
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(oddspot.OddspotError, match="checksum"):
        oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", backbones=tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"recipe": "padim"}, "unknown recipe"),
        ({"steps": 5}, "no option 'steps'"),
        ({"false_reject_rate": 5}, "0.01 is 1%"),
        ({"side": 9}, "side runs"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_named(pills, tmp_path, settings, cause):
    with pytest.raises(TrainingError, match=cause):
        oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", **settings)


def test_bad_folders_are_named(pills, tmp_path):
    with pytest.raises(TrainingError, match="at least 5"):
        oddspot_zoo.train(pills / "test/chip", tmp_path / "m.onnx")
    folder = shutil.copytree(pills / "test/good", tmp_path / "good")
    Image.new("RGB", (400, 100)).save(folder / "other-camera.png")
    with pytest.raises(oddspot.FrameError, match=r"other-camera.*proportions"):
        oddspot_zoo.train(folder, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_fine_sees_smaller_spots_than_fast_on_a_real_fabric_and_keeps_the_rate(data, tmp_path):
    training, good, bad = product(data / "wild/aitex_02")
    folder = link(tmp_path / "good", training[::2])
    fast, fine = (oddspot_zoo.train(folder, tmp_path / f"{name}.onnx", name) for name in ("fast", "fine"))
    assert fine.info.challenge.faint_spot < fast.info.challenge.faint_spot
    assert rejected(fine.path, bad) > len(bad) / 2 and rejected(fine.path, good) <= allowed(len(good))
