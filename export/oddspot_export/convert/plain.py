"""Convert a model as it is, with its own inputs and outputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddspot.engines import installed_engines, open_engine
from oddspot.errors import brief
from oddspot.frames import Array
from oddspot_export.convert.ports import noise
from oddspot_export.convert.sources import Source
from oddspot_export.detector.containers import contain, replacement_notes, save
from oddspot_export.detector.parity import TOLERANCE, Difference, enforce
from oddspot_export.detector.writer import Written
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import dtype_of, shape_of, true_inputs
from oddspot_export.graph.quantise import quantise, speed_note

INT8_TOLERANCE = 0.1  # of an output's norm: rounding stays well under it, and saturation goes far over
# A model's own scale is unknown, and one fed far outside it may answer the same to everything.
_RANGES = ((0, 1), (0, 1), (-2, 2), (0, 255))


def write_plain(source: Source, path: Path, calibration: Sequence[Array] = ()) -> Written:
    """In fp32, checked on noise; or, given real inputs as `calibration`, in INT8 and checked on others of those."""
    ports = true_inputs(source.model.graph)
    reference = file = contain(source.model, path)
    if calibration:
        file = contain(quantise(source.model, calibration[::2]), path)
        feeds = [[value] for value in calibration[1::2]]
    else:
        rng = np.random.default_rng(0)
        feeds = [[noise(rng, shape_of(port), dtype_of(port).name, *span) for port in ports] for span in _RANGES]
    trials = [(feed, _run(source, feed)) for feed in feeds]
    trials = [(feed, values) for feed, values in trials if all(np.isfinite(value).all() for value in values)]
    if not trials:
        raise ExportError(f"{source.framework} gives NaN or infinity for every input tried, so nothing can be checked")

    differences = []
    named = [{port.name: value for port, value in zip(ports, feed, strict=True)} for feed, _ in trials]
    for name in installed_engines(file):
        try:
            engine = open_engine(name, file)
            answers = [engine.run(feed) for feed in named]
        except Exception as error:  # the engines' exception types share no base
            raise ExportError(f"the parity gate failed on {name}, so nothing was written: {brief(error)}") from error
        for number, port in enumerate(source.model.graph.output):
            pairs = zip(answers, trials, strict=True)
            gap = np.max(
                [_relative(answer[port.name], values[number], bool(calibration)) for answer, (_, values) in pairs]
            )
            limit = INT8_TOLERANCE if calibration else TOLERANCE
            differences.append(
                Difference(name, source.framework, f"values of {port.name}", float(gap), limit, len(trials))
            )
    parity = enforce(differences)
    notes = (speed_note(reference, file, named[0]),) if calibration else ()
    replaced = replacement_notes(path)
    save(file)
    return Written(path, parity, None, (*notes, *replaced))


def _run(source: Source, feed: list[Array]) -> Sequence[Array]:
    try:
        return source.run(*feed)
    except Exception as error:  # the frameworks' exception types share no base
        raise ExportError(f"{source.framework} cannot run the model: {brief(error)}") from error


def _relative(actual: Array, expected: Array, overall: bool) -> float:
    """The largest (or overall) difference as a share of the output's size, so that tiny outputs are checked too."""
    if actual.shape != expected.shape:
        return np.inf
    order = 2 if overall else np.inf
    wanted = np.append(expected.astype(float), 0)
    return float(
        np.linalg.norm(np.append(actual, 0) - wanted, order) / max(float(np.linalg.norm(wanted, order)), 1e-30)
    )
