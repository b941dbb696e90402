"""Find the images in folders as people keep them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from oddspot.errors import FrameError, brief

StrPath: TypeAlias = str | os.PathLike[str]

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})
OVERLAY_ENDING = ".overlay.png"  # oddspot's own pictures, which must never be learnt from or scored
# What Windows, macOS and Synology drives leave behind; names that start with a dot are skipped too.
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_images(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The images in folders and their subfolders, in name order. A path that is no folder is passed through."""
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        images = list(_walk(path, frozenset())) if path.is_dir() else [path]
        if not images:
            raise FrameError(f"no images in {path} (looked for {' '.join(sorted(SUFFIXES))})")
        found += images
    return found


def _walk(folder: Path, parents: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in parents:  # a link back up the tree
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise FrameError(f"cannot list {folder}: {brief(error)}") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _LITTER or entry.name.endswith(OVERLAY_ENDING):
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, parents | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path
