"""The file: its format, its damage, and how it is written."""

import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oddspot
import oddspot_export
from helpers import ENGINES, FIXTURES, cli, python
from oddspot.metadata import FORMAT_KEY, INFO_KEY, ModelInfo
from oddspot.modelfile import MAX_MODEL_BYTES, ModelFile
from oddspot.schema import MESSAGES
from oddspot_export.detector.containers import save, seal

RELEASED = sorted(FIXTURES.glob("format-*.onnx"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_every_released_format_opens_whole_and_scores_alike(path, engine, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    oddspot_export.export(path, tmp_path / "again.onnx")
    for file in (path, tmp_path / "again.onnx"):
        result = oddspot.load(file, engine).score(path.with_suffix(".png"))
        assert result.score == pytest.approx(expected["score"], abs=1e-4)
        assert {region.name: region.is_anomalous for region in result.regions} == expected["regions"]
    assert str(expected["threshold"]) in cli("info", path).stdout
    assert oddspot_export.set_threshold(shutil.copy(path, tmp_path), false_reject_rate=0.3)[0].threshold > 0


def test_the_format_is_as_documented(model, pills):
    proto = onnx.load(model)
    onnx.checker.check_model(proto, full_check=True)
    assert [port.name for port in (*proto.graph.input, *proto.graph.output)] == [
        "image",
        "score",
        "heatmap",
        "reason",
        "thumbnail",
        "detail",
    ]
    assert [entry.domain for entry in proto.opset_import] == [""]
    assert str(pills).encode() not in model.read_bytes()
    assert RELEASED[-1].stem == f"format-{ModelFile.read(model).properties()[FORMAT_KEY]}"


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9995, 0.999999])
def test_a_cut_off_file_is_a_clear_error(model, tmp_path, share):
    data = model.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(data[: int(share * len(data))])
    with pytest.raises(oddspot.ModelError, match=r"cut\.onnx (is cut off|is empty|has no oddspot metadata)"):
        oddspot.load(tmp_path / "cut.onnx")


@given(st.data())
def test_no_altered_byte_goes_unnoticed(data):
    graph = bytearray(RELEASED[0].read_bytes())
    graph[data.draw(st.integers(0, len(graph) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(oddspot.ModelError):
        oddspot.Detector(ModelFile("altered", bytes(graph)))


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    proto = onnx.load(model)
    next(entry for entry in proto.metadata_props if entry.key == FORMAT_KEY).value = "2"
    onnx.save(proto, tmp_path / "new.onnx")
    with pytest.raises(oddspot.ModelError, match="upgrade oddspot"):
        oddspot.load(tmp_path / "new.onnx")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_machine_that_computes_otherwise_fails_the_self_test(model, tmp_path, engine):
    info = oddspot.read_info(model)
    shifted = replace(info.self_test, values=tuple(np.add(info.self_test.values, 0.01)))
    save(seal(replace(ModelFile.read(model), name=str(tmp_path / "m.onnx")), replace(info, self_test=shifted)))
    with pytest.raises(oddspot.ModelError, match="self-test"):
        oddspot.load(tmp_path / "m.onnx", engine)
    assert "self-test" in cli("verify", tmp_path / "m.onnx", status=1).stderr


def test_external_data_is_refused_before_an_engine_sees_it(tmp_path, monkeypatch):
    proto = onnx.load(RELEASED[0])
    body = next(node for node in proto.graph.node if node.op_type == "Loop").attribute[0].g
    body.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    body.initializer[0].external_data.add(key="location", value="weights.bin")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    monkeypatch.setattr("oddspot.detector.open_engine", None)
    for call in (oddspot.load, lambda path: oddspot_export.export(path, tmp_path / "out.onnx")):
        with pytest.raises(oddspot.ModelError, match="external data"):
            call(tmp_path / "m.onnx")
    assert "external data" in cli("profile", tmp_path / "m.onnx", status=1).stderr


def test_the_runtimes_schema_is_onnxs_and_reaches_every_place_where_a_tensor_can_lie():
    def holds_tensor(message, seen=()):
        inner = [field.message_type for field in message.fields if field.message_type]
        further = (holds_tensor(each, (*seen, message.name)) for each in inner if each.name not in seen)
        return message.name == "TensorProto" or any(further)

    for name, ours in MESSAGES.items():
        theirs = getattr(onnx, name).DESCRIPTOR.fields_by_number
        needed = {number for number, field in theirs.items() if field.message_type and holds_tensor(field.message_type)}
        assert needed <= ours.keys()
        for number, (field_name, kind) in ours.items():
            field, repeated = theirs[number], isinstance(kind, list)
            assert (field.name, field.is_repeated) == (field_name, repeated)
            assert not field.message_type or field.message_type.name == (kind[0] if repeated else kind)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["name", "box", "values"]), inner),
    max_leaves=6,
)


@given(st.data(), values)
def test_fuzzed_metadata_parses_or_is_a_model_error(data, value):
    properties = ModelFile.read(RELEASED[0]).properties()
    holder = info = json.loads(properties[INFO_KEY])
    key = data.draw(st.sampled_from(sorted(info)))
    if isinstance(info[key], dict) and info[key] and data.draw(st.booleans()):
        holder, key = info[key], data.draw(st.sampled_from(sorted(info[key])))
    holder[key] = value
    try:
        assert ModelInfo.from_properties(properties | {INFO_KEY: json.dumps(info)}, "m").frame.height > 0
    except oddspot.ModelError as error:
        assert "damaged metadata" in str(error)


def test_limits_are_refused_under_a_memory_cap(model, tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    (tmp_path / "huge.ppm").write_bytes(b"P6 9000 9000 255 ")
    code = """
import resource, sys, psutil, oddspot
from oddspot_export import Layout
detector = oddspot.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (100 << 20),) * 2)
for call in (lambda: oddspot.load("huge.onnx"), lambda: detector.score("huge.ppm"), lambda: Layout(grid=(10**5,) * 2)):
    try:
        call()
    except oddspot.OddspotError as error:
        print(error)
"""
    assert python(code, model, cwd=tmp_path).stdout.count("over the limit") == 3


@pytest.mark.parametrize("command", ["train", "threshold", "export"])
@pytest.mark.parametrize("accident", ["full disk", "kill"])
def test_an_accident_leaves_the_old_file_whole(model, pills, tmp_path, command, accident):
    target = tmp_path / "old.onnx"
    target.write_bytes(model.read_bytes())
    arguments = {
        "train": ["train", pills / "test/good", "-o", target, "--side", "64"],
        "threshold": ["threshold", target, "0.5"],
        "export": ["export", model, "-o", target],
    }[command]
    setup = {
        "full disk": "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))",
        "kill": "os.fsync = lambda _: os.kill(os.getpid(), 9)",
    }[accident]
    run = python(f"import os, resource; {setup}; from oddspot_cli.main import main; main()", *arguments)
    assert target.read_bytes() == model.read_bytes()
    if accident == "kill":
        assert run.returncode == -signal.SIGKILL
    else:
        assert (run.returncode, list(tmp_path.iterdir())) == (1, [target])
        assert "cannot write" in run.stderr
