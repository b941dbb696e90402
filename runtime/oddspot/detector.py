"""Load a model file and score frames with it."""

import hashlib
import math
import os
from functools import cached_property
from typing import Any

import numpy as np

from oddspot.engines import installed_engines, open_engine
from oddspot.errors import FrameError, ModelError, brief
from oddspot.folders import StrPath
from oddspot.frames import Array, ChannelOrder, Frame, FrameSpec, check_colour, conform, decode
from oddspot.metadata import ModelInfo, check_threshold
from oddspot.modelfile import ModelFile
from oddspot.outline import Cutout
from oddspot.result import Result
from oddspot.selftest import fingerprint, probe


def load(path: StrPath, engine: str | None = None, threads: int = 1, *, threshold: float | None = None) -> Detector:
    """Open a model file, check it, and run its self-test.

    `engine` is "onnxruntime" (the default for `.onnx`) or "openvino". `threads` is the number that work on
    one frame. `threshold` overrides the file's.
    """
    return Detector(ModelFile.read(path), engine, threads, threshold)


def read_info(path: StrPath) -> ModelInfo:
    """A model file's metadata, checked, without starting an engine."""
    return ModelInfo.of(ModelFile.read(path))


def pixels_for(spec: FrameSpec, frame: Frame, channel_order: ChannelOrder = "rgb") -> tuple[Array, tuple[int, int]]:
    """A frame as the graph takes it, and the height and width that it came with."""
    pixels = decode(frame, channel_order)
    try:
        check_colour(pixels, spec)
        return conform(pixels, spec), (pixels.shape[0], pixels.shape[1])
    except FrameError as error:
        if isinstance(frame, str | os.PathLike):
            raise FrameError(f"{os.fspath(frame)}: {error}") from None
        raise


class Detector:
    """One product's model on one engine. Safe to share between threads, and can be pickled."""

    def __init__(
        self, file: ModelFile, engine: str | None = None, threads: int = 1, threshold: float | None = None
    ) -> None:
        self.name = file.name
        self.info = ModelInfo.of(file)
        self.engine = installed_engines(file)[0] if engine is None else engine
        self.threads = threads
        self._threshold = self.info.threshold if threshold is None else check_threshold(threshold)
        self._file = file
        self._engine = open_engine(self.engine, file, threads)
        self.self_test_error = self._self_test()

    @property
    def threshold(self) -> float:
        """A frame is anomalous when its score is over this."""
        return self._threshold

    @cached_property
    def sha256(self) -> str:
        """Of the file as it was loaded. For IR that is the `.xml`, which holds a checksum of the weights."""
        return hashlib.sha256(self._file.graph).hexdigest()

    def score(self, frame: Frame, channel_order: ChannelOrder = "rgb") -> Result:
        """Inspect one frame: an array (RGB unless `channel_order` is "bgr"), a path, encoded bytes or a PIL image.

        Raises `FrameError` for a frame that could not be inspected; it is never reported as good.
        """
        pixels, size = pixels_for(self.info.frame, frame, channel_order)
        try:
            outputs = self._engine.run({"image": pixels[None]})
        except Exception as error:  # the engines' exception types share no base
            raise FrameError(f"{self.engine} failed on this frame: {brief(error)}") from error
        score = outputs["score"].item()
        if not math.isfinite(score):
            raise FrameError(f"{self._file.name} gave no finite score for this frame")
        cutout = Cutout.of(pixels, outputs["heatmap"][0, 0]) if score > self._threshold else None
        return Result(score, score > self._threshold, self._threshold, size, outputs, self.info, cutout)

    def _self_test(self) -> float:
        expected = self.info.self_test
        try:
            outputs = self._engine.run({"image": probe(self.info.frame)[None]})
            error = float(np.abs(fingerprint(outputs) - expected.values).max())
        except Exception as cause:
            raise ModelError(f"{self._file.name} cannot run its self-test on {self.engine}: {brief(cause)}") from cause
        if not error <= expected.tolerance:
            raise ModelError(
                f"{self._file.name} fails its self-test on {self.engine} (off by {error:.2g}, "
                f"allowed {expected.tolerance:.2g}): try the other engine, or an fp32 model"
            )
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self._file, self.engine, self.threads, self._threshold)

    def __repr__(self) -> str:
        return f"<Detector {self._file.name}: {self.info.recipe}, {self.info.frame}, on {self.engine}>"
