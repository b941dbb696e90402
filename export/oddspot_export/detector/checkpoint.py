"""A training run kept in its framework's own format, from which `export` writes the same model file later."""

import json
from pathlib import Path

from oddspot.errors import brief
from oddspot.folders import StrPath
from oddspot.metadata import ModelInfo
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.errors import ExportError
from oddspot_export.files import write_together

RECORD = "detector.json"
ONNX_NETWORK = "network.onnx"  # the one file of a checkpoint that a model's path could name


def save_checkpoint(folder: StrPath, blueprint: Blueprint, suffix: str, network: bytes) -> None:
    record = blueprint.to_info().to_properties() | {"network": suffix}
    write_together(
        {Path(folder, f"network{suffix}"): network, Path(folder, RECORD): json.dumps(record, indent=1).encode()}
    )


def check_beside(folder: StrPath, model: Path) -> None:
    """Refuse a model's path that is also one of the checkpoint's own files."""
    if model.resolve() == Path(folder, ONNX_NETWORK).resolve():
        raise ExportError(f"cannot write {model}: the checkpoint keeps its network there; choose another name")


def is_checkpoint(path: Path) -> bool:
    return (path / RECORD).is_file()


def read_checkpoint(folder: Path) -> tuple[Blueprint, Path]:
    """The blueprint, and the file that holds the network."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        network = (folder / "network").with_suffix(record["network"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ExportError(f"cannot read {folder / RECORD}: {brief(error)}") from error
    return Blueprint.from_info(ModelInfo.from_properties(record, str(folder / RECORD))), network
