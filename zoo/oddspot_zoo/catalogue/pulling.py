"""From a zoo name to a checked file on this machine."""

import os
from pathlib import Path
from urllib.parse import quote

import oddspot
from oddspot.folders import StrPath
from oddspot_export.files import check_not_input, check_output, write_whole
from oddspot_export.progress import Progress, silent
from oddspot_zoo.backbones.weights import PRETRAINED
from oddspot_zoo.catalogue.index import NAME, SHELF, Entry, ZooError, cache_for, list_entries, location
from oddspot_zoo.downloads import fetch, sha256_of


def pull(name: str, output: StrPath | None = None, source: StrPath | None = None, progress: Progress = silent) -> Path:
    """Fetch `name` or `name@version`, and copy it to `output` if that is given. Returns where it is."""
    entry = find_entry(name, source)
    target = None if output is None else check_output(output, Path(entry.file).suffix)
    path = _fetch(entry, location(source), progress)
    if target is not None:
        place, published = location(source), []
        if isinstance(place, Path):
            published = [place / each.file for each in list_entries(source, all_versions=True)]
        check_not_input(target, [path, *published])
        write_whole(target, path.read_bytes())
    return target or path


def resolve(model: StrPath, source: StrPath | None = None, progress: Progress = silent) -> Path:
    """The file for a path or a detector's name. An existing file wins over a name."""
    text = os.fspath(model)
    is_name = NAME.fullmatch(text.partition("@")[0]) and not text.lower().endswith((".onnx", ".xml"))
    if os.path.isfile(text) or not is_name:
        return Path(text)
    entry = find_entry(text, source)
    if entry.kind != "detector":
        raise ZooError(f"{entry.name} is a {entry.kind}, which training uses; it is not a detector")
    return _fetch(entry, location(source), progress)


def load(
    model: StrPath, engine: str | None = None, threads: int = 1, *, source: StrPath | None = None
) -> oddspot.Detector:
    """`oddspot.load`, for a zoo name as well as a path."""
    return oddspot.load(resolve(model, source), engine, threads)


def find_entry(wanted: str, source: StrPath | None = None) -> Entry:
    name, _, version = wanted.partition("@")
    entries = list_entries(source, all_versions=True)
    versions = {str(entry.version): entry for entry in entries if entry.name.lower() == name.lower()}
    if not versions:
        known = list(dict.fromkeys(entry.name for entry in entries))
        raise ZooError(f"no file or zoo entry is named {name!r}; the zoo has: {', '.join(known[:30]) or 'nothing'}")
    if version and version not in versions:
        raise ZooError(f"{name} has no version {version!r}; it has: {', '.join(versions)}")
    return versions[version or list(versions)[-1]]


def _fetch(entry: Entry, place: Path | str, progress: Progress) -> Path:
    if not entry.sha256:
        raise ZooError(f"{entry.name} may not be passed on; train it from your own copy of the data: {entry.command}")
    if place != SHELF:
        origin = place / entry.file if isinstance(place, Path) else f"{place}/{quote(entry.file)}"
        return fetch(origin, cache_for(place) / entry.file, entry.sha256, entry.size, progress)
    if entry.kind == "backbone":
        return next(backbone for backbone in PRETRAINED if backbone.name == entry.name).path(None, progress)
    if sha256_of(SHELF / entry.file) != entry.sha256:
        raise ZooError(f"{SHELF / entry.file} is missing or damaged: install oddspot again")
    return SHELF / entry.file
