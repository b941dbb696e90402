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
from oddspot_export.assemble import Blueprint, network_of
from oddspot_export.calibration import FALSE_REJECT_RATE, images_needed
from oddspot_export.checkpoint import ONNX_NETWORK, is_checkpoint, read_checkpoint
from oddspot_export.containers import SUFFIXES
from oddspot_export.dataset import GoodImages, good_images
from oddspot_export.errors import ExportError
from oddspot_export.files import check_not_input, check_output
from oddspot_export.foreign import ImageInput, Outputs
from oddspot_export.int8 import write_int8
from oddspot_export.network import Network
from oddspot_export.plain import write_plain
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.survey import spread_over, survey
from oddspot_export.progress import Progress, silent
from oddspot_export.sources import open_source
from oddspot_export.wrapping import wrap
from oddspot_export.writer import Written, write_detector

PLAIN_INT8_IMAGES = 64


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
    output = check_output(output, *SUFFIXES)
    if precision not in ("fp32", "int8"):
        raise ExportError(f"precision is fp32 or int8, not {precision!r}")
    if precision == "int8" and images is None:
        raise ExportError("INT8 is calibrated on real frames: name a folder of good ones with --images")
    if false_reject_rate is not None:
        images_needed(false_reject_rate)
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        check_not_input(output, [source / ONNX_NETWORK if source.is_dir() else source])
    good = GoodImages({}, []) if images is None else good_images(images)
    paths, notes = good.paths, good.notes

    progress("Converting", 0, 1)
    unseen: list[Path] = []
    if own := _own(source):
        blueprint, network = own
        unused = {"--images": images if precision == "fp32" else None, "--scale": scale, "--input-shape": input_shape}
        _refuse_unused(unused, "an oddspot detector already has its preprocessing and calibration")
        if false_reject_rate is not None:
            blueprint = replace(blueprint, calibration=blueprint.calibration.at_rate(false_reject_rate))
            notes += blueprint.calibration.caveats()
    else:
        opened = open_source(source, input_shape)
        if not paths:
            _refuse_unused({"--scale": scale, "--false-reject-rate": false_reject_rate}, "it needs --images")
            return write_plain(opened, output)
        picture = ImageInput.of(opened, scale)
        values = opened.run(picture.feed(np.full((1, 3, *picture.size), 0.5, np.float32)))
        outputs = Outputs.find(opened, values)
        if outputs is None and precision == "fp32":
            shapes = ", ".join(str(list(value.shape)) for value in values)
            raise ExportError(f"the model gives {shapes}, neither a score nor a map: convert it without --images")
        if outputs is None:
            _refuse_unused({"--false-reject-rate": false_reject_rate}, "the model gives neither a score nor a map")
            cutter = Cutter(survey(paths, Layout(locate=False), lambda height, width: picture.size))
            chosen = spread_over(len(paths), PLAIN_INT8_IMAGES)
            return write_plain(opened, output, [picture.feed(cutter.read(paths[i])["views"]) for i in chosen])
        wrapped = wrap(opened, picture, outputs, paths, false_reject_rate or FALSE_REJECT_RATE, progress)
        blueprint, network, paths, unseen = wrapped.blueprint, wrapped.network, wrapped.good, wrapped.unseen
        notes += wrapped.notes

    if precision == "int8":
        written = write_int8(blueprint, network, output, paths, unseen, progress)
    else:
        written = write_detector(blueprint, network, output, paths, unseen, progress)
    return replace(written, notes=(*notes, *written.notes))


def _refuse_unused(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ExportError(f"{name} would have no effect here: {reason}")


def _own(source: Any) -> tuple[Blueprint, Network] | None:
    """The parts of an oddspot checkpoint or detector; None for anything else."""
    if isinstance(source, Path) and is_checkpoint(source):
        blueprint, path = read_checkpoint(source)
        return blueprint, Network.from_source(open_source(path))
    if not isinstance(source, Path) or source.suffix.lower() != ".onnx":
        return None
    file = ModelFile.read(source)
    if all(entry.key != FORMAT_KEY for entry in file.parse(f"{source.name}.data").metadata_props):
        return None
    blueprint = Blueprint.from_info(ModelInfo.of(file))
    if blueprint.precision != "fp32":
        raise ExportError(f"{source} is already {blueprint.precision}: export from the fp32 model")
    return blueprint, Network.of(network_of(file.parse()))
