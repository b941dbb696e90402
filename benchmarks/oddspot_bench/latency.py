"""Single-sample CPU latency of any model file."""

import json
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import psutil

from oddspot.detector import Detector
from oddspot.engines import installed_engines, open_engine
from oddspot.errors import ModelError, OddspotError, brief
from oddspot.folders import StrPath
from oddspot.metadata import FORMAT_KEY
from oddspot.modelfile import ModelFile
from oddspot.selftest import probe
from oddspot_export.convert.ports import random_inputs

WARM_UP_S = 0.3  # the engines' first runs allocate, and fill the caches
BUDGET_S = 3.0  # when the number of runs is left open
MIN_RUNS, MAX_RUNS = 20, 1000  # the least for a p95, and enough for a p99
OPEN_SIDE = 224  # what most image networks take


@dataclass(frozen=True)
class Profile:
    """One engine's figures. For a detector, a run is a decoded frame to its verdict."""

    engine: str
    threads: int
    runs: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    worst_ms: float
    load_ms: float
    """Importing the engine, reading and checking the file, and compiling it."""
    memory_mb: float
    """Resident size of a whole process that does only this."""
    input: str
    cpu: str


def profile(
    model: StrPath,
    engine: str | None = None,
    threads: int = 1,
    runs: int | None = None,
    input_shape: Sequence[int] | None = None,
) -> list[Profile]:
    """Time a model on `engine`, or on each installed one.

    Each runs in a fresh process, so that load time and memory are those that an application would see.
    """
    if runs is not None and runs < 1:
        raise OddspotError(f"runs must be at least 1, not {runs}")
    profiles = []
    for name in [engine] if engine else installed_engines(ModelFile.read(model)):
        request = json.dumps([str(model), name, threads, runs, input_shape])
        # -P: a file in the working folder must not stand in for a module.
        child = subprocess.run([sys.executable, "-P", "-m", __name__, request], capture_output=True, check=False)
        if child.returncode:
            cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ModelError(cause or f"{name} crashed on {model} (exit status {child.returncode})")
        profiles.append(Profile(**json.loads(child.stdout.splitlines()[-1])))
    return profiles


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.processor() or platform.machine()


def _measure(model: str, engine: str, threads: int, runs: int | None, shape: Sequence[int] | None) -> Profile:
    start = time.perf_counter()
    call, described = _prepare(ModelFile.read(model), engine, threads, shape)
    load_ms = 1e3 * (time.perf_counter() - start)
    _times(call, 3, MAX_RUNS, WARM_UP_S)
    times = _times(call, runs or MIN_RUNS, runs or MAX_RUNS, BUDGET_S)
    p50, p95, p99, worst = np.percentile(times, [50, 95, 99, 100]).round(3).tolist()
    memory = round(psutil.Process().memory_info().rss / 1e6, 1)
    return Profile(engine, threads, len(times), p50, p95, p99, worst, round(load_ms, 1), memory, described, cpu_name())


def _prepare(
    file: ModelFile, engine: str, threads: int, shape: Sequence[int] | None
) -> tuple[Callable[[], object], str]:
    if FORMAT_KEY in file.properties():
        detector = Detector(file, engine, threads)
        frame = probe(detector.info.frame)
        return lambda: detector.score(frame).is_anomalous, str(detector.info.frame)
    inputs = random_inputs(file, shape, OPEN_SIDE)
    graph = open_engine(engine, file, threads)
    return lambda: graph.run(inputs), ", ".join(f"{name} {list(value.shape)}" for name, value in inputs.items())


def _times(call: Callable[[], object], least: int, most: int, budget_s: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + budget_s
    while len(times) < least or (len(times) < most and time.perf_counter() < deadline):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times


if __name__ == "__main__":
    try:
        sys.stdout.write("\n" + json.dumps(asdict(_measure(*json.loads(sys.argv[1])))))
    except OddspotError as error:
        sys.exit(str(error))
    except Exception as error:  # the engines' exception types share no base
        sys.exit(f"the model does not run on random input: {brief(error)}")
