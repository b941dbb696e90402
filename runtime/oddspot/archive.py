"""Score many files on all cores."""

import copy
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from oddspot.detector import Detector
from oddspot.errors import FrameError
from oddspot.folders import StrPath, find_images
from oddspot.result import Result

T = TypeVar("T")
U = TypeVar("U")


def score_files(
    detector: Detector, paths: StrPath | Iterable[StrPath], workers: int | None = None
) -> Iterator[tuple[Path, Result | FrameError]]:
    """Each image in `paths` (files and folders) with its result, or the error that it gave, in order."""
    files = find_images(paths)
    workers = workers or max(1, cores() // detector.threads)
    own = threading.local()
    spare = deque([detector])

    def score(path: Path) -> tuple[Path, Result | FrameError]:
        if not hasattr(own, "detector"):
            # One OpenVINO model runs one frame at a time, so each further worker compiles its own.
            own.detector = detector if detector.engine != "openvino" or _take(spare) else copy.copy(detector)
        return path, try_score(own.detector, path)

    # A copy costs as much as a hundred frames.
    return parallel_map(score, files, 1 if detector.engine == "openvino" and len(files) < 100 else workers)


def try_score(detector: Detector, path: Path) -> Result | FrameError:
    """A file's result, or its error in place of one."""
    try:
        return detector.score(path)
    except FrameError as error:
        return FrameError(str(error))  # without the traceback, which holds on to the pixels


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[T], U], items: Iterable[T], workers: int | None = None) -> Iterator[U]:
    """`map` on threads, in order. It runs only a little ahead of its reader, so memory stays flat."""
    workers = workers or cores()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _take(spare: deque[Detector]) -> Detector | None:
    try:
        return spare.pop()
    except IndexError:
        return None
