"""Score an archive on an existing Dask cluster."""

import pickle
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from oddspot import Detector, FrameError, OddspotError, Result
from oddspot.errors import brief, require
from oddspot.folders import StrPath, find_images

BATCH_FILES, BATCH_BYTES = 16, 8 << 20  # enough to outweigh a task's overhead, and little to redo
MAX_FILE_BYTES = 1 << 29  # holds the largest frame, uncompressed
PATIENCE_S = 30  # time for a worker to restart


def score_on_cluster(
    detector: Detector, paths: StrPath | Iterable[StrPath], scheduler: str
) -> Iterator[tuple[Path, Result | FrameError]]:
    """As `oddspot.score_files`: one result or error for each image, in order, even if workers die.

    The files' bytes are sent, so workers need oddspot but no shared drive.
    """
    distributed = require("distributed", "dask")
    files = find_images(paths)
    try:
        with distributed.Client(scheduler, timeout=PATIENCE_S, set_as_default=False) as client:
            client.wait_for_workers(1, PATIENCE_S)
            # A task, not scattered data, so that the scheduler can make it again when its worker dies.
            remote = _submit(client, pickle.loads, pickle.dumps(detector))
            pending: deque[tuple[list[Path], Any]] = deque()
            for batch in _batches(files):
                pending.append(([path for path, _ in batch], _submit(client, _score, remote, batch)))
                while len(pending) > 2 + 2 * sum(client.nthreads().values()):
                    yield from _collect(distributed, client, *pending.popleft())
            while pending:
                yield from _collect(distributed, client, *pending.popleft())
    except OddspotError:
        raise
    except Exception as error:  # Dask passes on whatever its network or a worker raised
        raise OddspotError(f"the cluster at {scheduler} failed: {brief(error)}") from error


def _submit(client: Any, *call: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, pure=False)


def _batches(files: list[Path]) -> Iterator[list[tuple[Path, bytes | FrameError]]]:
    batch: list[tuple[Path, bytes | FrameError]] = []
    for path in files:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise OSError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            batch.append((path, path.read_bytes()))
        except OSError as error:
            batch.append((path, FrameError(f"cannot read {path}: {brief(error)}")))
        if len(batch) == BATCH_FILES or sum(len(data) for _, data in batch if isinstance(data, bytes)) > BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _score(detector: Detector, batch: list[tuple[Path, bytes | FrameError]]) -> list[Result | FrameError]:
    outcomes: list[Result | FrameError] = []
    for path, data in batch:
        try:
            outcomes.append(data if isinstance(data, FrameError) else detector.score(data))
        except FrameError as error:
            outcomes.append(FrameError(f"{path}: {error}"))
    return outcomes


def _collect(
    distributed: Any, client: Any, paths: list[Path], future: Any
) -> Iterator[tuple[Path, Result | FrameError]]:
    while True:
        try:
            return zip(paths, future.result(PATIENCE_S), strict=True)
        except distributed.KilledWorker:
            return ((path, FrameError(f"{path}: every worker that tried its batch died")) for path in paths)
        except TimeoutError:
            client.wait_for_workers(1, PATIENCE_S)  # a busy cluster is waited for; an empty one is an error
