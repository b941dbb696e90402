"""Write files whole or not at all."""

import glob
import os
import sys
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from oddspot.errors import OddspotError, brief
from oddspot.folders import StrPath, walk

_PART = ".oddspot-{}.part"
_UNLOCKED_S = 60  # far longer than a writer takes from creating a file to locking it


def write_whole(path: StrPath, data: bytes, tidy: bool = True) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file."""
    write_together({Path(path): data}, tidy)


def write_together(files: Mapping[Path, bytes], tidy: bool = True) -> None:
    """Replace several files, none of them before all are safely on disk.

    `tidy` first clears their folders of what killed runs left. That reads the folder: do it once for many files.
    """
    staged: dict[Path, Path] = {}
    for folder in {path.resolve().parent for path in files} if tidy else ():
        clear_leftovers(folder)
    try:
        with ExitStack() as held:
            for path, data in files.items():
                target = path.resolve()  # through a link, not over it
                target.parent.mkdir(parents=True, exist_ok=True)
                part = target.with_name(_PART.format(uuid.uuid4().hex))
                stream = held.enter_context(part.open("xb"))
                staged[target] = part
                with suppress(OSError):  # some network drives have no locks, and then nothing is cleared either
                    _lock(stream)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
                if target.is_file():
                    part.chmod(target.stat().st_mode)
            if sys.platform == "win32":  # it cannot rename an open file
                held.close()
            for target, part in staged.items():
                part.replace(target)
    except OSError as error:
        raise OddspotError(f"cannot write {path}: {brief(error)}") from error
    finally:
        for part in staged.values():
            part.unlink(missing_ok=True)


def clear_leftovers(folder: Path) -> None:
    """Remove the half-written files that no running process holds."""
    for part in map(folder.joinpath, glob.glob(_PART.format("*"), root_dir=folder)):  # none, if it cannot be listed
        with suppress(OSError):
            with part.open("r+b") as stream:
                _lock(stream)
                status = os.fstat(stream.fileno())
            # An empty one may belong to a writer that is about to lock it.
            if status.st_size or time.time() - status.st_mtime > _UNLOCKED_S:
                part.unlink()


def _lock(stream: BinaryIO) -> None:
    """Until the file is closed or the process dies. On Windows, a file that is open cannot be removed anyway."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)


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


def check_not_input(output: Path, inputs: Iterable[StrPath | None]) -> None:
    """Refuse to replace a file that the work reads: one of `inputs`, or any file in a folder among them."""
    if not output.exists():
        return
    for given in (Path(path) for path in inputs if path is not None):
        if any(file.exists() and output.samefile(file) for file in (walk(given) if given.is_dir() else [given])):
            raise OddspotError(f"cannot write {output}: it is also an input; choose another name")
