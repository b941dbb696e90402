"""Write files whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from oddspot.errors import OddspotError, brief
from oddspot.folders import StrPath


def write_whole(path: StrPath, data: bytes) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file."""
    write_together({Path(path): data})


def write_together(files: Mapping[Path, bytes]) -> None:
    """Replace several files, none of them before all are safely on disk."""
    staged: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            target = path.resolve()  # through a link, not over it
            target.parent.mkdir(parents=True, exist_ok=True)
            part = target.with_name(f".oddspot-{uuid.uuid4().hex}.part")
            with part.open("xb") as stream:
                staged[target] = part
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                part.chmod(target.stat().st_mode)
        for target, part in staged.items():
            part.replace(target)
    except OSError as error:
        raise OddspotError(f"cannot write {path}: {brief(error)}") from error
    finally:
        for part in staged.values():
            part.unlink(missing_ok=True)


def check_output(path: StrPath, *suffixes: str) -> Path:
    """Refuse an output that could not be written, before the work that leads to it."""
    path = Path(path)
    if path.is_dir():
        raise OddspotError(f"cannot write {path}: it is a folder; name a {suffixes[0]} file")
    if path.suffix.lower() not in suffixes:
        raise OddspotError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise OddspotError(f"cannot write {path}: {folder} is not a writable folder")
    return path


def check_not_input(output: Path, inputs: Iterable[StrPath]) -> None:
    """Refuse to replace a file that the work reads."""
    if output.exists() and any(os.path.exists(path) and output.samefile(path) for path in inputs):
        raise OddspotError(f"cannot write {output}: it is also an input; choose another name")
