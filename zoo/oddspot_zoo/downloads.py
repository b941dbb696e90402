"""The download cache: a file is used only after its SHA-256 has been checked."""

import hashlib
import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

import platformdirs

from oddspot.errors import OddspotError, brief
from oddspot_export.files import write_whole
from oddspot_export.progress import Progress, silent

TIMEOUT_S = 30.0  # of silence, however long the download
SHORT_TIMEOUT_S = 3.0  # where a cached copy can stand in, a line should not wait long
ATTEMPTS = 3
RETRY_PAUSE_S = 1.0


class DownloadError(OddspotError):
    """A file could not be fetched, or is not the file that was promised."""


def cache_dir() -> Path:
    """Where downloads are kept: `ODDSPOT_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("ODDSPOT_CACHE") or platformdirs.user_cache_dir("oddspot", appauthor=False))


def hub_url(repository: str, file: str) -> str:
    """A file's address on Hugging Face, or on the mirror that `HF_ENDPOINT` names."""
    return f"{_hub()}/{repository}/resolve/main/{file}"


def sha256_of(path: Path) -> str | None:
    """A file's checksum, or None if it cannot be read."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def fetch(origin: str | Path, target: Path, sha256: str, size: int, progress: Progress = silent) -> Path:
    """`target`, first fetched from a URL or copied from a file unless it is there with the right checksum."""
    if sha256_of(target) == sha256:
        return target

    def attempt() -> bytes:
        stream = io.BytesIO()
        if isinstance(origin, Path):
            with origin.open("rb") as file:
                stream.write(file.read(size + 1))
        else:
            read_url(origin, stream, size, lambda _, done, total: progress(f"Fetching {target.name}", done, total))
        if hashlib.sha256(stream.getbuffer()).hexdigest() != sha256:
            raise ValueError("it has the wrong SHA-256")
        return stream.getvalue()

    try:
        target.parent.mkdir(parents=True, exist_ok=True)  # the error below sends the user there
        write_whole(target, retrying(attempt))
    except (OSError, ValueError, OddspotError) as error:
        raise DownloadError(
            f"cannot fetch {origin} ({brief(error, 160)}). "
            f"To work offline, get it on another machine and copy it to {target}"
        ) from error
    return target


def retrying[T](attempt: Callable[[], T]) -> T:
    """Try again after a network failure or a wrong checksum."""
    for number in range(1, ATTEMPTS):
        try:
            return attempt()
        except OSError, ValueError:
            time.sleep(number * RETRY_PAUSE_S)
    return attempt()


def read_url(url: str, stream: IO[bytes], limit: int, progress: Progress = silent, patient: bool = True) -> None:
    """Copy a response into `stream`, giving up on a stalled server or past `limit` bytes."""
    import requests

    # For private repositories. It goes to the hub alone, and requests drops it on a redirect elsewhere.
    token = os.environ.get("HF_TOKEN") if url.startswith(f"{_hub()}/") else None
    headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S if patient else SHORT_TIMEOUT_S) as response:
        response.raise_for_status()
        for chunk in response.iter_content(1 << 18):
            stream.write(chunk)
            if stream.tell() > limit:
                raise OSError(f"the server sent more than the expected {limit} bytes")
            progress("Fetching", stream.tell(), limit)


def _hub() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
