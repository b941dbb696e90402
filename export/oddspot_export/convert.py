"""`export`: from any source to a checked file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oddspot.folders import StrPath
from oddspot.metadata import FORMAT_KEY, ModelInfo
from oddspot.modelfile import ModelFile
from oddspot_export.assemble import Blueprint, network_of
from oddspot_export.calibration import FALSE_REJECT_RATE, images_needed
from oddspot_export.checkpoint import is_checkpoint, read_checkpoint
from oddspot_export.containers import SUFFIXES
from oddspot_export.dataset import good_images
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
        check_not_input(output, [source])
    paths, notes = ([], []) if images is None else good_images(images)

    progress("Converting", 0, 1)
    if own := _own(source):
        blueprint, network = own
        if false_reject_rate is not None:
            blueprint = replace(blueprint, calibration=blueprint.calibration.at_rate(false_reject_rate))
            notes += blueprint.calibration.caveats()
    else:
        opened = open_source(source, input_shape)
        if not paths:
            if scale or false_reject_rate:
                raise ExportError("a scale and a false-reject rate apply only with --images")
            return write_plain(opened, output)
        picture = ImageInput.of(opened, scale)
        values = opened.run(picture.feed(np.full((1, 3, *picture.size), 0.5, np.float32)))
        outputs = Outputs.find(opened, values)
        if outputs is None and precision == "fp32":
            shapes = ", ".join(str(list(value.shape)) for value in values)
            raise ExportError(f"the model gives {shapes}, neither a score nor a map: convert it without --images")
        if outputs is None:
            cutter = Cutter(survey(paths, Layout(locate=False), lambda height, width: picture.size))
            chosen = spread_over(len(paths), PLAIN_INT8_IMAGES)
            return write_plain(opened, output, [picture.feed(cutter.read(paths[i])["views"]) for i in chosen])
        blueprint, network, more = wrap(
            opened, picture, outputs, paths, false_reject_rate or FALSE_REJECT_RATE, progress
        )
        notes += more

    if precision == "int8":
        written = write_int8(blueprint, network, output, paths, progress)
    else:
        written = write_detector(blueprint, network, output, paths)
    return replace(written, notes=(*notes, *written.notes))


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
