"""Score many files on all cores."""

import copy
import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from oddspot.detector import Detector
from oddspot.errors import FrameError
from oddspot.folders import StrPath, find_images
from oddspot.result import Result

FILES_PER_COPY = 50  # compiling a model for OpenVINO takes about as long as scoring this many


def score_files(
    detector: Detector, paths: StrPath | Iterable[StrPath], workers: int | None = None
) -> Iterator[tuple[Path, Result | FrameError]]:
    """Each image in `paths` (files and folders) with its result, or the error that it gave, in order."""
    return map_files(detector, find_images(paths), lambda path, result: (path, result), workers)


def map_files[T](
    detector: Detector, files: Sequence[Path], use: Callable[[Path, Result | FrameError], T], workers: int | None = None
) -> Iterator[T]:
    """What `use` makes of each file's result or error, in order. It runs on the scoring threads."""
    workers = workers or max(1, cores() // detector.threads)
    # One OpenVINO model runs one frame at a time, so each further worker compiles its own.
    copies = detector.engine == "openvino" and len(files) >= FILES_PER_COPY * workers
    idle: queue.SimpleQueue[Detector] = queue.SimpleQueue()
    idle.put(detector)

    def score(path: Path) -> T:
        try:
            own = idle.get_nowait()
        except queue.Empty:
            own = copy.copy(detector) if copies else detector
        result: Result | FrameError
        try:
            result = own.score(path)
        except FrameError as error:
            result = FrameError(str(error))  # without the traceback, which holds on to the pixels
        idle.put(own)
        return use(path, result)

    return parallel_map(score, files, workers)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map[T, U](function: Callable[[T], U], items: Iterable[T], workers: int | None = None) -> Iterator[U]:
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
