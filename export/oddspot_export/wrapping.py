"""Make someone else's anomaly model a calibrated detector."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import oddspot
from oddspot_export.assemble import Blueprint
from oddspot_export.calibration import Calibration, odd_ones
from oddspot_export.errors import ExportError
from oddspot_export.foreign import ImageInput, Outputs, network_for
from oddspot_export.guards import Guards
from oddspot_export.network import Network
from oddspot_export.parity import exercise
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.survey import survey
from oddspot_export.progress import Progress, track
from oddspot_export.sources import Source


def wrap(
    source: Source, picture: ImageInput, outputs: Outputs, paths: Sequence[Path], rate: float, progress: Progress
) -> tuple[Blueprint, Network, list[str]]:
    """Calibrate on good images that the model was not trained on."""
    # The whole frame is stretched to the model's input, as such models are trained.
    plan = survey(paths, Layout(locate=False), lambda height, width: picture.size)
    cutter, raw = Cutter(plan), network_for(source, picture, outputs, 1.0)
    measured, readings = [], []
    for path in track(paths, "Scoring good images", len(paths), progress):
        readings.append(cutter.read(path))
        measured.append(raw.measure(readings[-1].pop("views")))
    scores, peaks = np.array(measured).T
    if not np.isfinite(measured).all():
        raise ExportError("the model gives NaN or infinite scores for good images: check --scale")
    spread = float(np.subtract(*np.quantile(scores, [0.9, 0.5])))
    if spread <= 1e-6 * np.abs(scores).max():
        raise ExportError(
            f"the model gives most of these images one score ({np.median(scores):g}), so there is nothing to "
            "calibrate: use good images that it was not trained on, check --scale, or export it without clamping"
        )
    good, marked = (raw.measure(cutter(frame)["views"])[0] for frame in exercise([cutter.frame(paths[0])]))
    if marked < good - spread:
        raise ExportError("the model's score falls when a frame is damaged, but an anomaly score must rise")

    odd = odd_ones(scores / spread)
    kept = np.delete(np.arange(len(paths)), odd)
    calibration = Calibration.fit(scores[kept] / spread, peaks[kept] / spread, rate)
    blueprint = Blueprint(
        "foreign",
        plan,
        calibration,
        Guards.fit([readings[index] for index in kept]),
        licence="that of the wrapped model",
        origin=f"oddspot {oddspot.__version__}, another tool's model calibrated on {len(kept)} good images",
        settings={"scale": picture.scale},
    )
    notes = [f"Looks defective, so it did not set the threshold: {paths[index]}" for index in odd]
    notes.append("The threshold holds only if the model was not trained on these images.")
    return blueprint, network_for(source, picture, outputs, spread), notes + calibration.caveats()
