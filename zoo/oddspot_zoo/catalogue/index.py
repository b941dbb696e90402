"""A catalogue: `catalogue.json` and the files beside it, in a folder or on any static web server."""

import hashlib
import io
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from oddspot.errors import OddspotError, brief
from oddspot.folders import StrPath
from oddspot.modelfile import MAX_MODEL_BYTES
from oddspot_export.files import write_whole
from oddspot_zoo.backbones.weights import PRETRAINED
from oddspot_zoo.downloads import DownloadError, cache_dir, hub_url, read_url, retrying

INDEX = "catalogue.json"
FORMAT = 1
MAX_INDEX_BYTES = 16 << 20  # tens of thousands of entries
SHELF = Path(__file__).with_name("shelf")
KINDS = ("detector", "backbone", "teacher")
# Names become paths in the cache, so nothing else is let through: no slash, no drive, no leading dot.
NAME = re.compile(r"\w(?:[\w.-]{0,78}\w)?")


class ZooError(OddspotError):
    """A catalogue is unusable, or lacks what was asked for."""


@dataclass(frozen=True)
class Entry:
    """One version of one name. With a `command` and no `sha256`, there is no file: the user trains it."""

    name: str
    kind: str
    licence: str
    version: int = 1
    recipe: str = ""
    input: str = ""
    training_data: str = ""
    sha256: str = ""
    size: int = 0
    auroc: float | None = None
    latency_ms: float | None = None
    command: str = ""

    @property
    def file(self) -> str:
        """Its path within the catalogue. The model card is beside it, as `.md`."""
        return f"{self.name}/{self.name}-{self.version}.{'onnx' if self.kind == 'detector' else 'safetensors'}"

    @classmethod
    def from_json(cls, data: dict[str, object]) -> Self:
        known = {field.name: field.type for field in fields(cls)}
        values = {key: value for key, value in dict(data).items() if key in known}  # later releases may add keys
        for key, value in values.items():
            if not (isinstance(value, known[key]) or (type(value) is int and key in ("auroc", "latency_ms"))):  # type: ignore[arg-type]
                raise ValueError(f"{key} cannot be {value!r}")
        entry = cls(**values)  # type: ignore[arg-type]
        if not NAME.fullmatch(entry.name):
            raise ValueError(f"{entry.name!r} is not a usable name")
        fetchable = re.fullmatch("[0-9a-f]{64}", entry.sha256) and 0 < entry.size <= MAX_MODEL_BYTES
        if entry.kind not in KINDS or entry.version < 1 or not (fetchable or (entry.command and not entry.sha256)):
            raise ValueError(f"{entry.name} has a wrong kind, version, size or checksum")
        return entry


def location(source: StrPath | None) -> Path | str:
    """A catalogue's folder, or its URL with no final slash."""
    text = os.fspath(source or os.environ.get("ODDSPOT_ZOO") or SHELF)
    if text.startswith("hf://"):
        return hub_url(text.removeprefix("hf://").strip("/"), "").rstrip("/")
    if re.match("https?://", text, re.IGNORECASE):
        return text.removesuffix(INDEX).rstrip("/")
    return Path(text.removesuffix(INDEX)).absolute()


def cache_for(place: Path | str) -> Path:
    """Each catalogue has a folder of its own in the cache, since two may use one name."""
    return cache_dir() / "zoo" / hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def list_entries(source: StrPath | None = None, *, all_versions: bool = False) -> list[Entry]:
    """What a catalogue offers: `source`, else `ODDSPOT_ZOO`, else the built-in one.

    A source is a folder, a URL or `hf://OWNER/REPOSITORY`. If it cannot be reached, its last listing is used.
    """
    place = location(source)
    entries = sorted(_entries(place), key=lambda entry: (KINDS.index(entry.kind), entry.name, entry.version))
    return entries if all_versions else list({entry.name: entry for entry in entries}.values())


def parse_index(data: bytes, where: object) -> list[Entry]:
    try:
        index = json.loads(data)
        if index["format"] != FORMAT:
            raise ZooError(f"{where} has catalogue format {index['format']!r}, not {FORMAT}: upgrade oddspot")
        return [Entry.from_json(entry) for entry in index["entries"]]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ZooError(f"{where} is not a valid catalogue ({type(error).__name__}: {brief(error)})") from error


def write_index(folder: Path, entries: Sequence[Entry]) -> None:
    index = {"format": FORMAT, "entries": [asdict(entry) for entry in entries]}
    write_whole(folder / INDEX, json.dumps(index, indent=1, allow_nan=False).encode() + b"\n")


def _entries(place: Path | str) -> list[Entry]:
    if place == SHELF:
        backbones = [
            Entry(b.name, "backbone", b.licence, input="any", training_data="ImageNet-1k", sha256=b.sha256, size=b.size)
            for b in PRETRAINED
        ]
        return parse_index((SHELF / INDEX).read_bytes(), SHELF / INDEX) + backbones
    kept = cache_for(place) / INDEX
    try:
        data = _read_index(place, patient=not kept.is_file())
    except OSError as error:
        if kept.is_file():
            return parse_index(kept.read_bytes(), kept)
        raise DownloadError(
            f"cannot read {place}/{INDEX} ({brief(error, 160)}). "
            "To work offline, copy the catalogue's folder to this machine and name it with --source"
        ) from error
    entries = parse_index(data, f"{place}/{INDEX}")
    with suppress(OddspotError):  # a read-only cache only costs the offline listing
        write_whole(kept, data)
    return entries


def _read_index(place: Path | str, patient: bool) -> bytes:
    if isinstance(place, Path):
        with (place / INDEX).open("rb") as file:
            return file.read(MAX_INDEX_BYTES)

    def attempt() -> bytes:
        stream = io.BytesIO()
        read_url(f"{place}/{INDEX}", stream, MAX_INDEX_BYTES, patient=patient)
        return stream.getvalue()

    return retrying(attempt) if patient else attempt()
