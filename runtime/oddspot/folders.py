"""Find the images in folders as people keep them."""

import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from oddspot.errors import FrameError, brief
from oddspot.imagefile import SIGNATURE_BYTES, reader_for

type StrPath = str | os.PathLike[str]

# A file with such a name is meant as an image, so it must be scored or reported, even if it cannot be read.
_IMAGE_NAME = re.compile(
    r".*\.(a?png|jpe?g|jpe|j[fp]?if|jfi|mpo|bmp|dib|b?tiff?|btf|webp|p[abfgnp]m"
    r"|gif|hei[cf]|avif|jp2|j2k|jxl|tga|exr|dcm|dicom|fits?|raw|dng|cr[23]|nef|arw)",
    re.IGNORECASE | re.DOTALL,
)
OVERLAY_ENDING = ".overlay.png"  # oddspot's own pictures, which must never be learnt from or scored
# What Windows, macOS and Synology drives leave behind; names that start with a dot are skipped too.
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_images(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The images in folders and their subfolders, in name order. A path that is no folder is passed through."""
    found: list[Path] = []
    for path in as_paths(paths):
        images = [file for file in walk(path) if _is_image(file)] if path.is_dir() else [path]
        if not images:
            raise FrameError(f"no images in {path} (looked for PNG, JPEG, BMP, TIFF, WebP and PGM/PPM)")
        found += images
    return found


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def walk(root: Path) -> list[Path]:
    """The files below `root`, in name order. A folder that several links lead to is listed once."""
    files, seen, pending = [], set(), deque([root])
    while pending:
        folder = pending.popleft()
        try:
            status = folder.stat()
            # Some network drives number no folder.
            identity = (status.st_dev, status.st_ino) if status.st_ino else folder.resolve()
            if identity in seen:
                continue
            seen.add(identity)
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.name.startswith(".") or entry.name in _LITTER:
                    continue
                if not entry.is_dir():
                    files.append(folder / entry.name)
                elif entry.is_symlink():  # last, so that a folder is listed under its own name
                    pending.append(folder / entry.name)
                else:
                    pending.appendleft(folder / entry.name)
        except OSError as error:
            raise FrameError(f"cannot list {folder}: {brief(error)}") from error
    return sorted(files, key=lambda path: path.parts)


def _is_image(path: Path) -> bool:
    """By its name, or else by its first bytes: cameras also write `frame_0001` and `frame.0001`."""
    if _IMAGE_NAME.fullmatch(path.name):
        return not path.name.endswith(OVERLAY_ENDING)
    if not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            return reader_for(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return not path.suffix  # it may be a frame; a locked log or database is none
