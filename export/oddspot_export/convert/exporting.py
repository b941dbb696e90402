"""`export`: from any source to a checked file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oddspot.folders import StrPath
from oddspot.metadata import FORMAT_KEY, ModelInfo
from oddspot.modelfile import ModelFile
from oddspot_export.convert.foreign import ImageInput, Outputs
from oddspot_export.convert.plain import write_plain
from oddspot_export.convert.sources import Source, open_source, whole_onnx
from oddspot_export.convert.wrapping import whole_frames, wrap
from oddspot_export.dataset import GoodImages, good_images
from oddspot_export.detector.calibration import FALSE_REJECT_RATE, images_needed
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.checkpoint import ONNX_NETWORK, is_checkpoint, read_checkpoint
from oddspot_export.detector.containers import SUFFIXES
from oddspot_export.detector.int8 import write_int8
from oddspot_export.detector.writer import Written, write_detector
from oddspot_export.errors import ExportError
from oddspot_export.files import check_not_input, check_output
from oddspot_export.preprocess.cutter import Cutter
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import Shot, evenly

PLAIN_INT8_IMAGES = 64  # half calibrate and half check


def export(
    source: Any,
    output: StrPath,
    *,
    precision: str = "fp32",
    images: StrPath | None = None,
    input_shape: Sequence[int] | None = None,
    scale: str | None = None,
    false_reject_rate: float | None = None,
    progress: Progress = silent,
) -> Written:
    """Write `source` as `.onnx` or OpenVINO `.xml`, if every installed engine reproduces it.

    `source` is a checkpoint from `train`, an ONNX, `.keras` or `.pt2` file, a SavedModel, or a live Keras or
    PyTorch model. `images`, a folder of good ones, calibrate "int8" precision, and make a foreign model that gives
    a score or a map into a detector. `scale` is the range of pixels that such a model takes.
    """
    output, int8 = check_output(output, *SUFFIXES), precision == "int8"
    if precision not in ("fp32", "int8"):
        raise ExportError(f"precision is fp32 or int8, not {precision!r}")
    if int8 and images is None:
        raise ExportError("INT8 is calibrated on real frames: name a folder of good ones with --images")
    if false_reject_rate is not None:
        images_needed(false_reject_rate)
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        check_not_input(output, [source / ONNX_NETWORK if source.is_dir() else source])
    good = GoodImages() if images is None else good_images(images)

    progress("Converting", 0, 1)
    opened = _open(source, input_shape)
    if isinstance(opened, Candidate):
        unused = {"--images": None if int8 else images, "--scale": scale, "--input-shape": input_shape}
        _refuse_unused(unused, "an oddspot detector already has its preprocessing and calibration")
        candidate = replace(_at_rate(opened, false_reject_rate), good=good.shots)
    elif not good.shots:
        _refuse_unused({"--scale": scale, "--false-reject-rate": false_reject_rate}, "it needs --images")
        return write_plain(opened, output)
    else:
        picture = ImageInput.of(opened, scale)
        outputs = _score_and_map(opened, picture, needed=not int8)
        if outputs is None:
            _refuse_unused({"--false-reject-rate": false_reject_rate}, "the model gives neither a score nor a map")
            return _write_plain_int8(opened, picture, good.shots, output)
        candidate = wrap(opened, picture, outputs, good.shots, false_reject_rate or FALSE_REJECT_RATE, progress)
    write = write_int8 if int8 else write_detector
    return write(replace(candidate, notes=good.notes + candidate.notes), output, progress)


def _open(source: Any, input_shape: Sequence[int] | None) -> Candidate | Source:
    """An oddspot checkpoint or detector in its parts, or someone else's model converted."""
    if isinstance(source, Path) and is_checkpoint(source):
        blueprint, path = read_checkpoint(source)
        return Candidate(blueprint, [open_source(path).as_network()])
    if not isinstance(source, Path) or source.suffix.lower() != ".onnx":
        return open_source(source, input_shape)
    file = ModelFile.read(source)
    model = whole_onnx(file)
    if all(entry.key != FORMAT_KEY for entry in model.metadata_props):
        return open_source(model, input_shape)
    if (precision := ModelInfo.of(file).precision) != "fp32":
        raise ExportError(f"{source} is already {precision}: export from the fp32 model")
    return Candidate.of(file)


def _at_rate(candidate: Candidate, rate: float | None) -> Candidate:
    if rate is None:
        return candidate
    calibration = candidate.blueprint.calibration.at_rate(rate)
    blueprint = replace(candidate.blueprint, calibration=calibration)
    return replace(candidate, blueprint=blueprint, notes=tuple(calibration.caveats()))


def _score_and_map(source: Source, picture: ImageInput, needed: bool) -> Outputs | None:
    grey = np.full((1, 3, *picture.size), 0.5, np.float32)
    values = source.run(picture.feed(grey))
    outputs = Outputs.find(source, values)
    if outputs is None and needed:
        shapes = ", ".join(str(list(value.shape)) for value in values)
        raise ExportError(f"the model gives {shapes}, neither a score nor a map: convert it without --images")
    return outputs


def _write_plain_int8(source: Source, picture: ImageInput, shots: Sequence[Shot], output: Path) -> Written:
    cutter = Cutter(whole_frames(shots, picture))
    return write_plain(source, output, [picture.feed(cutter.read(s).views) for s in evenly(shots, PLAIN_INT8_IMAGES)])


def _refuse_unused(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ExportError(f"{name} would have no effect here: {reason}")
