"""Read a model file and make sure that it is safe to hand to an engine."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from oddspot.errors import ModelError, brief
from oddspot.folders import StrPath
from oddspot.schema import parse_outline

MAX_MODEL_BYTES = 1 << 30  # half of protobuf's own limit
BLANK_CHECKSUM = "0" * 64


@dataclass(frozen=True)
class ModelFile:
    """An ONNX file, or OpenVINO IR with its weights, held in memory."""

    name: str
    graph: bytes = field(repr=False)
    weights: bytes | None = field(default=None, repr=False)

    @property
    def is_ir(self) -> bool:
        return self.weights is not None

    @property
    def size(self) -> int:
        return len(self.graph) + len(self.weights or b"")

    @classmethod
    def read(cls, path: StrPath) -> ModelFile:
        path = Path(path)
        graph = _read(path)
        return cls(str(path), graph, _read(path.with_suffix(".bin")) if path.suffix.lower() == ".xml" else None)

    def outline(self, side_file: str | None = None) -> Any:
        """What `schema` reads of ONNX, or the root element of IR. Refuses a graph that names any other file."""
        try:
            if self.is_ir:
                return ElementTree.fromstring(self.graph)
            model = parse_outline(self.graph)
        except Exception as error:  # protobuf's and expat's own types
            raise self.damaged() from error
        if not model.graph.output:
            raise ModelError(f"{self.name} is empty or not a model file: copy it again")
        if set(_external_files(model)) - {side_file}:
            raise ModelError(
                f"{self.name} keeps external data in other files: save it as one file "
                "(`oddspot export` does that for weights in MODEL.onnx.data)"
            )
        return model

    def damaged(self) -> ModelError:
        return ModelError(f"{self.name} is cut off, damaged or not a model file: copy it again")

    def properties(self) -> dict[str, str]:
        """The file's text metadata."""
        parsed = self.outline()
        if self.is_ir:
            return {entry.tag: entry.get("value", "") for entry in parsed.iterfind("rt_info/framework/*")}
        return {entry.key: entry.value for entry in parsed.metadata_props}

    def checksum(self, stored: str = BLANK_CHECKSUM) -> str:
        """SHA-256 of the file with its own `stored` checksum blanked."""
        digest = hashlib.sha256(self.graph.replace(stored.encode(), BLANK_CHECKSUM.encode()))
        digest.update(self.weights or b"")
        return digest.hexdigest()


def _read(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ModelError(f"cannot read {path}: it is not a file")
        if size > MAX_MODEL_BYTES:
            raise ModelError(f"{path} is {size >> 20} MiB, over the limit of {MAX_MODEL_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {brief(error)}") from error


def _external_files(message: Any) -> Iterator[str]:
    """Walks every field, because tensors also hide in attributes, subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location or message.external_data:
            yield from [entry.value for entry in message.external_data if entry.key == "location"] or [""]
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(inner)
