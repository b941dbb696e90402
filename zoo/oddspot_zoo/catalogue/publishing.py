"""Add detectors to a static catalogue."""

import hashlib
import html
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from oddspot.detector import Detector
from oddspot.errors import brief
from oddspot.folders import StrPath
from oddspot.metadata import ModelInfo
from oddspot.modelfile import ModelFile
from oddspot_export.files import write_together
from oddspot_zoo.catalogue.index import INDEX, NAME, Entry, ZooError, parse_index, write_index
from oddspot_zoo.downloads import sha256_of

LOCK_WAIT_S = 60  # time for another publisher's copy over a slow share


def publish(models: Sequence[StrPath], to: StrPath, *, notes: str = "", **details: Any) -> list[Entry]:
    """Add each `.onnx` detector to the catalogue in the folder `to`, under its file's name, as a new version.

    `details` fill in the entries (`name`, `training_data`, `auroc`, `latency_ms`); `notes` go on the model cards.
    """
    folder = Path(to)
    drafts = [_draft(Path(model), details) for model in models]  # all are checked before any is published
    if len({entry.name.lower() for entry, _, _ in drafts}) < len(drafts):
        raise ZooError("two of the models have the same name: publish them one at a time, or rename one")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock", timeout=LOCK_WAIT_S):
            index = folder / INDEX
            entries = parse_index(index.read_bytes(), index) if index.exists() else []
            published = [_add(folder, entries, *draft, notes, bool(notes or details)) for draft in drafts]
            write_index(folder, entries)  # last, so that readers never see an entry without its file
    except OSError as error:
        raise ZooError(f"cannot publish to {folder}: {brief(error)}") from error
    return published


def _draft(path: Path, details: dict[str, Any]) -> tuple[Entry, bytes, ModelInfo]:
    file = ModelFile.read(path)
    if file.is_ir:
        raise ZooError(f"{path} is OpenVINO IR: publish the .onnx file, which both engines run")
    info = Detector(file).info
    facts: dict[str, Any] = {"name": path.stem, "recipe": info.recipe, "input": str(info.frame)}
    facts |= {"licence": info.licence, "training_data": info.origin} | details
    if not NAME.fullmatch(facts["name"]):
        raise ZooError(f"{facts['name']!r} cannot be a zoo name: use up to 80 letters, digits, '-', '_' and '.'")
    facts |= {"kind": "detector", "sha256": hashlib.sha256(file.graph).hexdigest(), "size": file.size}
    return Entry(**facts), file.graph, info


def _add(
    folder: Path, entries: list[Entry], entry: Entry, data: bytes, info: ModelInfo, notes: str, described: bool
) -> Entry:
    """The same file again is no new version, unless it is `described` in other words."""
    # Names that differ only in case would share a folder on Windows.
    earlier = [other for other in entries if other.name.lower() == entry.name.lower()]
    if earlier:
        latest = max(earlier, key=lambda other: other.version)
        entry, card = (
            replace(entry, name=latest.name, version=latest.version),
            (folder / latest.file).with_suffix(".md"),
        )
        same_card = card.is_file() and card.read_bytes() == _card(entry, info, notes).encode()
        if latest.sha256 == entry.sha256 == sha256_of(folder / latest.file) and (same_card or not described):
            return latest
        entry = replace(entry, version=latest.version + 1)
    while (folder / entry.file).exists():  # left by a lost index or an interrupted run
        entry = replace(entry, version=entry.version + 1)
    path = folder / entry.file
    write_together({path: data, path.with_suffix(".md"): _card(entry, info, notes).encode()})
    entries.append(entry)
    return entry


def _card(entry: Entry, info: ModelInfo, notes: str) -> str:
    facts = {
        "Recipe": f"{entry.recipe}, {info.precision}",
        "Input": entry.input,
        "Threshold": info.threshold,
        "Training data": entry.training_data,
        "Origin": info.origin,
        "Licence": entry.licence,
        "AUROC": entry.auroc,
        "Latency, ms": entry.latency_ms,
        "SHA-256": entry.sha256,
    }
    lines = [f"- **{key}:** {_as_text(value)}" for key, value in facts.items() if value is not None]
    if info.challenge and info.challenge.threshold == info.threshold:
        lines.insert(3, f"- **Challenge:** {info.challenge}")
    paragraphs = [_as_text(paragraph) for paragraph in re.split(r"\n\s*\n", notes) if paragraph.strip()]
    return "\n\n".join([f"# {_as_text(entry.name)}, version {entry.version}", "\n".join(lines), *paragraphs]) + "\n"


def _as_text(value: object) -> str:
    """One line of Markdown that shows just these words: no tag, link, heading or list."""
    line = " ".join(str(value).split())
    line = re.sub(r"[\\`*_\[\]|~#!$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", line)
    # What would start a list or underline a heading.
    return html.escape(re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?!\S))", r"\1\\\2", line), quote=False)
