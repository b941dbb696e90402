"""Put a graph and its metadata into ONNX or OpenVINO IR, and on disk."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import onnx

from oddspot.detector import read_info
from oddspot.errors import ModelError, brief, require
from oddspot.metadata import CHECKSUM_KEY, ModelInfo
from oddspot.modelfile import BLANK_CHECKSUM, MAX_MODEL_BYTES, ModelFile
from oddspot_export.errors import ExportError
from oddspot_export.files import write_together
from oddspot_export.graph.builder import parse_onnx

SUFFIXES = (".onnx", ".xml")


def contain(model: onnx.ModelProto, path: Path) -> ModelFile:
    """A graph in the container that `path`'s suffix names. Nothing is written there yet."""
    if model.ByteSize() > MAX_MODEL_BYTES:
        raise ExportError(f"the model is {model.ByteSize() >> 20} MiB, over the limit of {MAX_MODEL_BYTES >> 20} MiB")
    if path.suffix.lower() != ".xml":
        return ModelFile(str(path), model.SerializeToString())
    openvino = require("openvino", "openvino")
    try:
        with tempfile.TemporaryDirectory() as folder:
            xml = Path(folder, "model.xml")
            openvino.save_model(openvino.Core().read_model(model.SerializeToString()), xml, compress_to_fp16=False)
            return replace(ModelFile.read(xml), name=str(path))
    except Exception as error:
        raise ExportError(f"OpenVINO cannot convert the model: {brief(error)}") from error


def seal(file: ModelFile, info: ModelInfo) -> ModelFile:
    """The file with this metadata and a checksum over all of it."""
    blank = replace(file, graph=_with_properties(file, info.to_properties()))
    # Only the last match is ours: weights can hold the same run of bytes.
    head, _, tail = blank.graph.rpartition(BLANK_CHECKSUM.encode())
    return replace(blank, graph=head + blank.checksum().encode() + tail)


def save(file: ModelFile) -> None:
    path = Path(file.name)
    weights = {} if file.weights is None else {path.with_suffix(".bin"): file.weights}
    write_together(weights | {path: file.graph})


def replacement_notes(path: Path) -> tuple[str, ...]:
    """What to say on writing over the detector at `path`, if there is one: its threshold may have been tuned."""
    try:
        old = read_info(path)
    except ModelError:
        return ()
    rate = old.calibration.get("false_reject_rate")
    how = f"for a false-reject rate of {100 * rate:g}%" if isinstance(rate, float) else "tuned"
    return (f"Replaced the model that was at {path}. Its threshold was {old.threshold} ({how}), and is not kept.",)


def _with_properties(file: ModelFile, properties: Mapping[str, str]) -> bytes:
    """The graph with just these properties, the checksum last."""
    ordered = dict(sorted(properties.items(), key=lambda item: item[0] == CHECKSUM_KEY))
    if not file.is_ir:
        model = parse_onnx(file)
        onnx.helper.set_model_props(model, ordered)
        return bytes(model.SerializeToString())
    parsed = file.outline()
    for old in parsed.findall("rt_info"):
        parsed.remove(old)
    # Where OpenVINO puts an ONNX file's metadata, so that one line of C++ reads either.
    section = ElementTree.SubElement(ElementTree.SubElement(parsed, "rt_info"), "framework")
    for key, value in ordered.items():
        ElementTree.SubElement(section, key, value=value)
    return bytes(ElementTree.tostring(parsed, "utf-8", xml_declaration=True))
