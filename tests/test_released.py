"""What release 0.1.0 wrote still opens, and the programs in its manual and in today's still run.

The archive holds that release's own output for drawn products, what it scored, and its manual's code blocks.
"""

import importlib
import json
import re
import shlex
import shutil
import tarfile

import keras
import numpy as np
import pytest
import torch
from PIL import Image

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import ENGINES, FIXTURES, ROOT, cli, save
from oddspot.frames import decode
from oddspot_export.files import write_whole
from oddspot_export.graph.builder import Graph
from oddspot_zoo.backbones.backbone import MOBILENET_V3
from oddspot_zoo.demo.drawn import pill

MODELS = ("regions.onnx", "ring.onnx", "followed.onnx", "large.onnx", "followed-ir.xml", "regions-int8.onnx")
# What its manual named outside the code blocks.
IN_RELEASED_PROSE = {
    "oddspot": "read_info score_files",
    "oddspot_export": "overlay set_threshold verify",
    "oddspot_zoo": "distil publish",
    "oddspot_bench": "demo profile score_on_cluster",
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURES / "release-0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_scores_as_released(path, name, released, engine=None):
    expected, detector = json.loads((released / "expected.json").read_text())[name], oddspot.load(path, engine)
    rounding = 0.05 if "int8" in name else 1e-3  # those of the self-test
    assert detector.threshold == expected["threshold"]
    for frame, then in expected["frames"].items():
        now = detector.score(released / frame)
        assert (now.score, now.is_anomalous) == (pytest.approx(then["score"], abs=rounding), then["is_anomalous"])
        assert {region.name: region.is_anomalous for region in now.regions} == then["regions"]
        np.testing.assert_allclose(now.cells, then["cells"], atol=rounding)
        if "int8" not in name and then["is_anomalous"]:  # a box now hugs the defect, inside the one that it had
            worst, (x, y, width, height) = now.defects[0], then["boxes"][0]
            assert x <= worst.x + worst.width / 2 <= x + width and y <= worst.y + worst.height / 2 <= y + height


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_scores_alike_and_takes_a_new_threshold(released, name, tmp_path):
    for engine in ["openvino"] if name.endswith(".xml") else ENGINES:
        assert_scores_as_released(released / name, name, released, engine)
    with pytest.raises(oddspot.ModelError, match="too old to record what training saw"):
        oddspot.Watch(oddspot.load(released / name))
    assert "fast" in cli("info", released / name).stdout
    for path in released.glob(f"{name.rpartition('.')[0]}.*"):
        shutil.copy(path, tmp_path)
    stricter, _ = oddspot_export.set_threshold(tmp_path / name, false_reject_rate=0.001)
    assert oddspot.load(tmp_path / name).threshold == stricter.threshold > oddspot.read_info(released / name).threshold


@pytest.mark.parametrize("source", [*MODELS[:4], "checkpoint"])
@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_a_released_model_or_checkpoint_exports_again(released, source, suffix, tmp_path):
    written = oddspot_export.export(released / source, tmp_path / f"m{suffix}")
    assert_scores_as_released(written.path, "ring.onnx" if source == "checkpoint" else source, released)


def test_a_released_catalogue_is_read_and_added_to(released, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDSPOT_CACHE", str(tmp_path / "cache"))
    zoo = shutil.copytree(released / "catalogue", tmp_path / "zoo")
    assert oddspot_zoo.publish([released / "regions.onnx"], zoo, name="ring")[0].version == 2
    assert_scores_as_released(oddspot_zoo.pull("ring@1", source=zoo), "ring.onnx", released)


def test_every_name_that_the_manuals_show_is_exported(released):
    shown = set(re.findall(r"(?<![\w/.])(oddspot(?:_export|_zoo|_bench)?)\.(\w+)\b(?!\.\w|#)", manuals(released)))
    shown |= {(package, name) for package, names in IN_RELEASED_PROSE.items() for name in names.split()}
    missing = [name for package, name in shown if not hasattr(importlib.import_module(package), name)]
    assert len(shown) > 20 and missing == []


@pytest.fixture
def desk(pills, model, tmp_path, monkeypatch):
    """A folder with every file that the manual's examples name. Returns the variables that they take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ODDSPOT_BACKBONES", str(MOBILENET_V3.weights.path().parent))
    monkeypatch.setenv("ODDSPOT_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    for name in ("good", "held-out-good", "frames", "monday", "false-rejects"):
        save(tmp_path / name, (pill(rng)[0] for _ in range(8)))
    save(tmp_path / "escapes", (pill(rng, "speck")[0] for _ in range(3)))
    for name in ("test", "oddspot-demo/test"):
        shutil.copytree(pills / "test", name)
    for name in ("cap.onnx", "cap-int8.onnx", "pill.onnx"):
        shutil.copy(model, name)
    shutil.copy("frames/000.png", "frame.png")
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save("classifier.keras")
    (tmp_path / "blister.txt").write_text("region left = 0, 0, 96, 192\nmask = mask.png")
    Image.fromarray(np.indices((192, 192))[0] < 9).save("mask.png")
    graph = Graph()  # someone else's detector: how far each patch is from a good frame's
    patches = graph.AveragePool(graph.input("x", [1, 3, 192, 192]), kernel_shape=[8, 8], strides=[8, 8])
    usual = pill(rng)[0].reshape(24, 8, 24, 8, 3).mean((1, 3)).transpose(2, 0, 1) / 255
    apart = graph.ReduceMean(graph.Abs(graph.Sub(patches, usual)), keepdims=0)
    write_whole("results/weights/onnx/model.onnx", graph.model(score=(apart, [])).SerializeToString())
    frames = [decode(path) for path in sorted(tmp_path.glob("good/*"))]
    return {"frame": frames[0], "frames": frames, "module": torch.nn.Conv2d(3, 2, 3)}


def blocks(manual, language):
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


def manuals(released):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return (released / "manual.md").read_text() + "".join(page.read_text() for page in pages)


def test_the_manuals_python_programs_run(released, desk, tmp_path):
    programs = dict.fromkeys(blocks(manuals(released), "python"))
    assert len(programs) >= 8
    for program in programs:
        exec(program, dict(desk))
    assert all((tmp_path / name).is_file() for name in ("cap.html", "compare.png", "model.onnx", "blister.onnx"))


def test_the_manuals_commands_run(released, desk, model, tmp_path, monkeypatch):
    lines = [line for block in blocks(manuals(released), "sh") for line in block.splitlines()]
    lines = [line.replace("pull mobilenetv2_100", "pull mobilenetv3_large_100") for line in lines]  # the upgrade step
    typed = (line.replace("/mnt/share", ".") for line in lines if line.startswith("oddspot "))
    ours = dict.fromkeys(tuple(shlex.split(line, comments=True)[1:]) for line in typed)
    assert len(ours) >= 20
    for arguments in ours:
        monkeypatch.setenv("ODDSPOT_ZOO", "zoo" if {"cap", "cap@1"} & set(arguments) else "")
        if "--max-escapes" in arguments:  # earlier commands wrote over the model, and a dozen images prove no limit
            shutil.copy(model, "cap.onnx")
        cli(*arguments, status=4 if "--max-escapes" in arguments else 0)
    assert oddspot.load("cap.xml").info.frame == oddspot.load("cap-int8.onnx").info.frame
