"""The download cache: a file is used only after its SHA-256 has been checked."""

import hashlib
import os
import time
from pathlib import Path
from typing import IO, Any

import platformdirs

from oddspot.errors import OddspotError, brief
from oddspot_export.progress import Progress, silent

TIMEOUT_S = 30.0
ATTEMPTS = 3
RETRY_PAUSE_S = 1.0


class DownloadError(OddspotError):
    """A file could not be fetched, or is not the file that was promised."""


def cache_dir() -> Path:
    """Where downloads are kept: `ODDSPOT_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("ODDSPOT_CACHE") or platformdirs.user_cache_dir("oddspot", appauthor=False))


def hub_url(repository: str, file: str) -> str:
    """A file's address on Hugging Face, or on the mirror that `HF_ENDPOINT` names."""
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    return f"{endpoint}/{repository}/resolve/main/{file}"


def sha256_of(path: Path) -> str | None:
    """A file's checksum, or None if it cannot be read."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def fetch(url: str, target: Path, sha256: str, size: int, progress: Progress = silent) -> Path:
    """`target`, downloaded first unless it is there with the right checksum."""
    if sha256_of(target) == sha256:
        return target
    import pooch  # slow to import, and a cache hit does without it

    def download(url: str, output: str, _: Any, check_only: bool = False) -> None:
        with open(output, "wb") as stream:
            read_url(url, stream, size, lambda _, done, total: progress(f"Fetching {target.name}", done, total))

    pooch.get_logger().setLevel("WARNING")
    for attempt in range(ATTEMPTS):
        time.sleep(attempt * RETRY_PAUSE_S)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # pooch downloads to a file of its own, checks it and only then moves it into place.
            pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, downloader=download)
        except (OSError, ValueError) as error:  # a network failure; a wrong checksum
            cause = error
        else:
            return target
    raise DownloadError(
        f"cannot fetch {url} ({brief(cause, 160)}). "
        f"To work offline, download it on another machine and copy it to {target}"
    ) from cause


def read_url(url: str, stream: IO[bytes], limit: int, progress: Progress = silent) -> None:
    """Copy a response into `stream`, giving up on a stalled server or past `limit` bytes."""
    import requests

    with requests.get(url, stream=True, timeout=TIMEOUT_S) as response:
        response.raise_for_status()
        for chunk in response.iter_content(1 << 18):
            stream.write(chunk)
            if stream.tell() > limit:
                raise OSError(f"the server sent more than the expected {limit} bytes")
            progress("Fetching", stream.tell(), limit)
