"""What the studies share: the data, and a cache of trained models."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

from oddspot.archive import cores
from oddspot.folders import find_images
from oddspot_bench.evaluation import Evaluation, evaluate
from oddspot_export.errors import TrainingError
from oddspot_export.files import write_whole
from oddspot_export.shots import evenly
from oddspot_zoo.training.train import train
from studies import fingerprint

CLI = (sys.executable, "-m", "oddspot_cli")
REFUSED = "refused"
VERDICTS = ("AUROC", "Good parts rejected", "Defects caught")  # the columns that `verdicts` fills
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1")


@dataclass(frozen=True)
class Run:
    """One model to train."""

    folder: Path
    recipe: str = "fast"
    seed: int = 0
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    only: tuple[str, ...] = ()
    peer_python: Path | None = None

    @property
    def products(self) -> list[Path]:
        """The suite's."""
        return self._products_in("suite")

    @property
    def wild(self) -> list[Path]:
        return self._products_in("wild")

    def _products_in(self, folder: str) -> list[Path]:
        found = sorted(path for path in (self.data / folder).iterdir() if path.is_dir())
        return [path for path in found if not self.only or path.name in self.only]

    @property
    def kept(self) -> Path:
        """The folder for what today's code has trained."""
        return self.work / "models" / fingerprint.of_code()

    def path(self, run: Run) -> Path:
        """Where its model is kept. Other code, images or settings give another place."""
        key = fingerprint.digest([repr(run).encode(), fingerprint.of_images(run.folder).encode()])
        return self.kept / f"{run.folder.parent.name}-{run.recipe}-{key}.onnx"

    def models(self, runs: Iterable[Run]) -> list[Path]:
        """Train those that are not there yet, one to a core. An interrupted study goes on where it stopped."""
        wanted = [(run, self.path(run)) for run in runs]
        missing = {path: run for run, path in wanted if not (path.exists() or _refusal(path).exists())}
        if missing:
            context = multiprocessing.get_context("spawn")
            with mock.patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(cores(), context) as pool:
                list(pool.map(_train, missing.values(), missing))
        return [path for _, path in wanted]

    def evaluate(self, run: Run, folder: Path) -> Evaluation | None:
        """None if training refused to write the model."""
        model = self.path(run)
        return evaluate(model, folder, pixels=False) if model.exists() else None

    def subset(self, folder: Path, count: int) -> Path:
        """A folder of `count` evenly spaced images."""
        target, paths = self.work / "subsets" / f"{folder.parent.name}-{count}" / "train", find_images(folder)
        target.mkdir(parents=True, exist_ok=True)
        for path in evenly(paths, count):
            shutil.copyfile(path, target / path.name)
        return target


def verdicts(results: Sequence[Evaluation | None]) -> list[str]:
    """Mean AUROC, false rejects pooled, and the mean share of defects caught. A refused model catches none."""
    written = [each for each in results if each]
    if not written:
        return [REFUSED, "", ""]
    rejected, good = np.sum([(each.false_rejects.count, each.false_rejects.total) for each in written], 0)
    caught = sum(1 - each.escapes.rate for each in written if each.escapes) / len(results)
    return [
        f"{np.mean([each.auroc for each in written]):.3f}",
        f"{rejected}/{good} ({rejected / good:.1%})",
        f"{caught:.1%}" + (f", with {len(results) - len(written)} {REFUSED}" if len(written) < len(results) else ""),
    ]


def timed(*command: object) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    return time.perf_counter() - start, peak / 1e6


def _train(run: Run, path: Path) -> None:
    try:
        train(run.folder, path, run.recipe, seed=run.seed, **run.options)
    except TrainingError as error:
        write_whole(_refusal(path), str(error).encode())
    sys.stderr.write(f"{'trained' if path.exists() else REFUSED} {path.name}\n")


def _refusal(model: Path) -> Path:
    return model.with_suffix(".refused")
