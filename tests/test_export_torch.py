"""The converter with PyTorch, foreign detectors, OpenVINO IR and INT8."""

import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import oddspot
import oddspot_bench
from helpers import ENGINES, ROOT, bare, cli, covers, dotted, rejected, save, texture
from oddspot.modelfile import ModelFile
from oddspot_export import ExportError, export, set_threshold
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.writer import write_detector
from oddspot_export.shots import as_shots


def convnet():
    torch.manual_seed(0)
    body = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(8, 4))


ARCHITECTURES = {
    "convnet": (convnet, (1, 3, 16, 16)),
    "transformer": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2),
        (1, 6, 16),
    ),
    "decoder": (
        lambda: nn.Sequential(nn.ConvTranspose2d(2, 8, 4, 2), nn.GroupNorm(2, 8), nn.SiLU(), nn.PixelShuffle(2)),
        (1, 2, 5, 5),
    ),
}


def program(path, module=None, **options):
    torch.export.save(torch.export.export(module or convnet().eval(), (torch.rand(2, 3, 16, 16),), **options), path)
    return path


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_live_modules_convert_to_one_file_and_are_left_as_they_were(tmp_path, name):
    build, shape = ARCHITECTURES[name]
    module = build()
    export(module, tmp_path / "out/m.onnx", input_shape=shape)
    assert module.training and torch.is_grad_enabled()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["m.onnx"]
    alone = Path(shutil.copy(tmp_path / "out/m.onnx", tmp_path))
    assert str(ROOT).encode() not in alone.read_bytes() and b"site-packages" not in alone.read_bytes()
    x = torch.randn(shape)
    for engine in ENGINES:
        np.testing.assert_allclose(bare(alone, engine, [x.numpy()])["output"], module.eval()(x).detach(), atol=1e-4)


def test_a_program_brings_its_own_shape(tmp_path):
    source = program(tmp_path / "m.pt2", dynamic_shapes=({0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO},))
    assert "PyTorch" in cli("export", source, "-o", tmp_path / "m.onnx").stdout
    x = torch.rand(1, 3, 16, 16)
    actual = bare(tmp_path / "m.onnx", "onnxruntime", [x.numpy()])["output"]
    np.testing.assert_allclose(actual, convnet().eval()(x).detach(), atol=1e-5)


def test_a_program_in_training_mode_is_refused(tmp_path):
    with pytest.raises(ExportError, match="training mode"):
        export(program(tmp_path / "m.pt2", convnet()), tmp_path / "m.onnx")


class Marker:
    """Creates a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("place", ["sample inputs", "weights", "guards", "size", "operator"])
def test_nothing_in_a_program_file_is_run(tmp_path, place):
    marker, stream = tmp_path / "ran", io.BytesIO()
    torch.save(Marker(marker), stream)
    code = f"open({str(marker)!r}, 'w')"
    source = program(tmp_path / "a.pt2", dynamic_shapes=({0: torch.export.Dim.AUTO},))
    with zipfile.ZipFile(source) as archive:
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    graph, config = "models/model.json", "data/weights/model_weights_config.json"
    if place == "sample inputs":
        files["data/sample_inputs/model.pt"] = stream.getvalue()
    elif place == "guards":
        files[graph] = json.dumps(json.loads(files[graph]) | {"guards_code": [code]})
    elif place == "weights":
        files[config] = files[config].replace(b'"use_pickle": false', b'"use_pickle": true')
        files["data/weights/weight_0"] = stream.getvalue()
    elif place == "size":
        files[graph] = files[graph].replace(b'"Symbol(', f'"{code} and Symbol('.encode())
    else:
        files[graph] = files[graph].replace(b"torch.ops.aten.relu.default", b"torch.save")
    with zipfile.ZipFile(tmp_path / "b.pt2", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"b/{name}", content)
    harmless = place in ("sample inputs", "guards")  # these parts are not needed, so they are dropped
    result = cli("export", tmp_path / "b.pt2", "-o", tmp_path / "m.onnx", status=0 if harmless else 1)
    assert harmless or "could run code" in result.stderr
    assert not marker.exists()


def test_pickles_and_junk_are_refused(tmp_path):
    for name, cause in (("m.pth", "unpickled"), ("m.pt2", "cannot convert"), ("m.txt", "not a .keras")):
        (tmp_path / name).write_bytes(b"junk")
        assert cause in cli("export", tmp_path / name, "-o", tmp_path / "m.onnx", status=1).stderr


def test_the_gate_stops_an_export_that_computes_otherwise(tmp_path):
    class Unfaithful(nn.Module):
        def forward(self, x):
            return 1e-6 * x * (1.01 if torch.compiler.is_exporting() else 1)

    class Exotic(nn.Module):
        def forward(self, x):
            return torch.special.zeta(x + 2, x + 1)

    (tmp_path / "m.onnx").write_bytes(b"old")
    for module, cause in ((Unfaithful(), "parity gate failed.*differ from PyTorch"), (Exotic(), "zeta")):
        with pytest.raises(ExportError, match=cause):
            export(module, tmp_path / "m.onnx", input_shape=(1, 8))
    assert (tmp_path / "m.onnx").read_bytes() == b"old"


@pytest.mark.parametrize("quantity", ["scores", "heatmaps"])
def test_the_gate_stops_a_detector_that_differs_from_its_source(model, good, tmp_path, quantity):
    candidate = Candidate.of(ModelFile.read(model))
    (network,) = candidate.networks

    def run(view):
        distance, cells = network.run(view)
        return (distance + 0.2, cells) if quantity == "scores" else (distance, cells[..., ::-1])

    candidate = replace(candidate, networks=[replace(network, run=run)], good=as_shots([good]))
    with pytest.raises(ExportError, match=quantity):
        write_detector(candidate, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


class Darkness(nn.Module):
    """A detector with the outputs of an anomalib export, or some of them."""

    def __init__(self, *names, change=lambda cells: cells):
        super().__init__()
        self.names, self.change = names, change

    def forward(self, x):
        cells = self.change(nn.functional.avg_pool2d(1 - x.mean(1, keepdim=True), 4))
        score = cells.flatten(1).amax(1)
        outputs = {"pred_score": score, "pred_label": score > 0.5, "anomaly_map": cells, "pred_mask": cells > 0.5}
        return {name: outputs[name] for name in self.names or outputs}


@pytest.fixture
def paper(tmp_path):
    rng = np.random.default_rng(0)
    return save(tmp_path / "good", (texture(rng, 96, 128) for _ in range(30))), texture(rng, 96, 128)


@pytest.mark.parametrize("names", [(), ("pred_score",), ("anomaly_map",)])
def test_a_foreign_detector_is_wrapped_and_calibrated(paper, tmp_path, names):
    folder, frame = paper
    export(Darkness(*names), tmp_path / "theirs.onnx", input_shape=(1, 3, 64, 64))
    cli(
        "export", tmp_path / "theirs.onnx", "-o", tmp_path / "m.onnx", "--images", folder, "--false-reject-rate", "0.1%"
    )
    for engine in ENGINES:
        detector = oddspot.load(tmp_path / "m.onnx", engine)
        assert not detector.score(frame).is_anomalous
        assert covers(detector.score(dotted(frame, 100, 30)).defects[0], 100, 30)
        assert detector.score(np.full_like(frame, 255)).is_anomalous  # which the model itself finds perfect


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Darkness(change=lambda cells: cells.clamp(0.9)), "one score"),
        (Darkness(change=lambda cells: -cells.amax((2, 3), keepdim=True)), "must rise"),
        (convnet(), "neither a score nor a map"),
    ],
)
def test_a_model_that_is_no_detector_is_not_wrapped(paper, tmp_path, module, cause):
    with pytest.raises(ExportError, match=cause):
        export(module, tmp_path / "m.onnx", input_shape=(1, 3, 64, 64), images=paper[0])


class Memory(nn.Module):
    """Like PaDiM: the Mahalanobis distance of each patch from its own place in the training frames."""

    def __init__(self, frames):
        super().__init__()
        patches = self.patches(torch.from_numpy(np.stack(frames).transpose(0, 3, 1, 2)) / 255)
        self.register_buffer("mean", patches.mean(1, keepdim=True))
        covariance = (patches - self.mean).mT @ (patches - self.mean) / len(frames)
        self.register_buffer("inverse", torch.linalg.inv(covariance + 2e-4 * torch.eye(64)))

    def patches(self, x):
        return nn.functional.pixel_unshuffle(x.mean(1, keepdim=True), 8).flatten(2).permute(2, 0, 1)

    def forward(self, x):
        offsets = self.patches(x) - self.mean
        return {"anomaly_map": ((offsets @ self.inverse) * offsets).sum(2).sqrt().reshape(1, 1, 8, 8)}


def test_a_foreign_model_is_refused_on_its_own_training_images_and_challenged_on_others(tmp_path):
    rng = np.random.default_rng(0)
    own, other, new = ([texture(rng, 64, 64) for _ in range(30)] for _ in range(3))
    theirs = export(Memory(own), tmp_path / "theirs.onnx", input_shape=(1, 3, 64, 64)).path
    with pytest.raises(ExportError, match="trained on these images"):
        export(theirs, tmp_path / "m.onnx", images=save(tmp_path / "own", own))
    printed = cli("export", theirs, "-o", tmp_path / "m.onnx", "--images", save(tmp_path / "other", other)).stdout
    assert "catches 9 of 10 drawn spots" in printed and rejected(tmp_path / "m.onnx", new) <= 2


def test_a_classifier_gets_plain_int8(pills, tmp_path):
    written = export(
        convnet(), tmp_path / "m.onnx", input_shape=(1, 3, 32, 32), images=pills / "train", precision="int8"
    )
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(written.path).graph.node}
    assert written.info is None and "INT8 on this CPU" in " ".join(written.notes)


def test_openvino_ir_keeps_the_metadata_and_the_scores(model, bad, tmp_path):
    path = export(model, tmp_path / "m.xml").path
    ours, original = oddspot.load(path), oddspot.load(model)
    assert replace(ours.info, self_test=None) == replace(original.info, self_test=None)
    assert ours.score(bad).score == pytest.approx(original.score(bad).score, abs=1e-4)
    set_threshold(path, 0.5)
    assert oddspot.load(path).threshold == 0.5
    with pytest.raises(oddspot.ModelError, match="openvino engine"):
        oddspot.load(path, "onnxruntime")
    path.with_suffix(".bin").write_bytes(path.with_suffix(".bin").read_bytes()[:-4])
    with pytest.raises(oddspot.ModelError, match="checksum"):
        oddspot.load(path)


def test_int8_keeps_verdicts_and_maps_and_reports_its_speed(model, pills, tmp_path):
    printed = cli("export", model, "-o", tmp_path / "m.onnx", "--precision", "int8", "--images", pills / "train").stdout
    assert all(word in printed for word in ("scores", "heatmaps", "verdicts", "INT8 on this CPU"))
    before = oddspot_bench.evaluate(model, pills)
    for engine in ENGINES:
        after = oddspot_bench.evaluate(tmp_path / "m.onnx", pills, engine=engine)
        assert after.escapes.count == 0 and after.false_rejects.count <= before.false_rejects.count + 1
        assert after.pixel_auroc > before.pixel_auroc - 0.02
    assert after.detector.info.precision == "int8"
    assert after.detector.info.calibration["held_out"] != before.detector.info.calibration["held_out"]


def test_int8_that_keeps_the_scores_but_ruins_the_maps_is_not_written(model, pills, tmp_path, monkeypatch):
    def mirror_the_map(network, *_):
        ruined = onnx.ModelProto.FromString(network.SerializeToString())
        last = next(node for node in ruined.graph.node if node.output[0] == "map")
        last.op_type = "Transpose"
        last.attribute.append(onnx.helper.make_attribute("perm", [0, 1, 3, 2]))
        return ruined

    monkeypatch.setattr("oddspot_export.detector.int8.quantise", mirror_the_map)
    with pytest.raises(ExportError, match="nothing was written: heatmaps"):
        export(model, tmp_path / "m.onnx", precision="int8", images=pills / "test/good")
    assert not (tmp_path / "m.onnx").exists()


def test_export_never_replaces_its_source_and_int8_needs_images(model, tmp_path):
    assert "also an input" in cli("export", model, "-o", model, status=1).stderr
    assert "--images" in cli("export", model, "-o", tmp_path / "m.onnx", "--precision", "int8", status=1).stderr


def test_weights_in_the_models_own_side_file_are_joined(tmp_path):
    export(convnet(), tmp_path / "whole.onnx", input_shape=(1, 3, 16, 16))
    split = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 0}
    onnx.save(onnx.load(tmp_path / "whole.onnx"), tmp_path / "m.onnx", **split)
    joined = export(tmp_path / "m.onnx", tmp_path / "out/m.onnx").path
    x = [np.ones((1, 3, 16, 16), "f")]
    np.testing.assert_array_equal(
        *(bare(path, "onnxruntime", x)["output"] for path in (joined, tmp_path / "whole.onnx"))
    )
