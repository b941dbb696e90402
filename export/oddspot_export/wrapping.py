"""Make someone else's anomaly model a calibrated detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import oddspot
from oddspot.frames import Array
from oddspot_export.assemble import Blueprint
from oddspot_export.calibration import Calibration
from oddspot_export.challenge import set_aside
from oddspot_export.errors import ExportError
from oddspot_export.foreign import ImageInput, Outputs, network_for
from oddspot_export.guards import Guards
from oddspot_export.network import Network
from oddspot_export.outliers import Outliers
from oddspot_export.parity import exercise
from oddspot_export.preprocess.cut import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.survey import spread_over, survey
from oddspot_export.progress import Progress, track
from oddspot_export.sources import Source

PROBED_FRAMES = 20
NUDGE = 1 / 40  # of the view's side
WEAVE = 5  # pixels
# Rises in spreads. PaDiM and PatchCore give up to 0.6 on new images, and mostly over 1 on their own.
SLIGHT, STEEP = 0.8, 8.0


@dataclass(frozen=True)
class Wrapped:
    blueprint: Blueprint
    network: Network
    good: list[Path]
    """The images that calibrated it."""
    unseen: list[Path]
    """Those kept for the challenge."""
    notes: list[str]


def wrap(
    source: Source, picture: ImageInput, outputs: Outputs, paths: Sequence[Path], rate: float, progress: Progress
) -> Wrapped:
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
    probed = spread_over(len(paths), PROBED_FRAMES)
    views = np.concatenate([cutter.read(paths[index])["views"] for index in probed])
    if _knows_by_heart(raw, views, scores[probed], spread):
        raise ExportError(
            "the model seems to have been trained on these images: it scores them far lower than frames that differ "
            "only slightly, so a threshold set on them would reject most good parts. Name good images that it has "
            "not seen"
        )

    guards = Guards.fit(readings)
    tripping = [index for index, reading in enumerate(readings) if guards.tripped(reading)]
    # The model has learnt nothing from these images, so a doubtful one hides no defect and may stay.
    odd = list(dict.fromkeys(Outliers.among(scores / spread).defective + tripping))
    kept = np.delete(np.arange(len(paths)), odd)
    aside = set_aside(scores[kept])
    unseen = [paths[index] for index in kept[aside].tolist()]
    kept = np.delete(kept, aside)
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
    notes = [f"Looks defective, so it was left out: {paths[index]}" for index in odd] + calibration.caveats()
    network = network_for(source, picture, outputs, spread)
    return Wrapped(blueprint, network, [paths[index] for index in kept.tolist()], unseen, notes)


def _knows_by_heart(network: Network, views: Array, scores: Array, spread: float) -> bool:
    """Whether the score dips at these very views: whether it rises both on a nudge and on a mix with the most alike.

    On new views one of the two may, as a nudge does where parts sit in a fixture, but not both.
    """

    def rise(changed: Array) -> float:
        return float(np.median([network.measure(view[None].copy())[0] for view in changed] - scores)) / spread

    down, across = (max(1, round(NUDGE * side)) for side in views.shape[2:])
    nudged = rise(np.pad(views, ((0, 0), (0, 0), (down, 0), (across, 0)), "reflect")[..., :-down, :-across])
    if nudged <= SLIGHT:
        return False
    apart = np.array([np.square(views - view).sum((1, 2, 3)) for view in views])
    alike = views[np.where(apart > 0, apart, np.inf).argmin(1)]
    # A model that is linear in the pixels knows every blend of its images too, but not a weave of two.
    woven = np.where((np.indices(views.shape[2:]) // WEAVE).sum(0) % 2, views, alike)
    return rise((views + alike) / 2) > SLIGHT or (nudged > STEEP and rise(woven) > STEEP)
