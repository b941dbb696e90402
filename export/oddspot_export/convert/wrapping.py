"""Make someone else's anomaly model a calibrated detector."""

from collections.abc import Sequence

import numpy as np

import oddspot
from oddspot.frames import Array
from oddspot_export.convert.foreign import ImageInput, Outputs, network_for
from oddspot_export.convert.sources import Source
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.baseline import baseline
from oddspot_export.detector.calibration import Calibration
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.challenge import set_aside
from oddspot_export.detector.guards import Guards
from oddspot_export.detector.network import Network
from oddspot_export.detector.outliers import Outliers
from oddspot_export.detector.parity import exercise
from oddspot_export.errors import ExportError
from oddspot_export.preprocess.cutter import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import survey
from oddspot_export.progress import Progress, track
from oddspot_export.shots import Shot, evenly

HIGH = 0.9  # the quantile of a high good score
ROUNDING = 1e-6  # of float32, as a share
PROBED_FRAMES = 20  # enough for a steady median
NUDGE = 1 / 40  # of the view's side
WEAVE = 5  # pixels
# Rises in spreads. PaDiM and PatchCore give up to 0.6 on new images, and mostly over 1 on their own.
SLIGHT, STEEP = 0.8, 8.0


def whole_frames(shots: Sequence[Shot], picture: ImageInput) -> Plan:
    """The whole frame is stretched to the model's input, as such models are trained."""
    return survey(shots, Layout(locate=False), lambda height, width: picture.size)


def wrap(
    source: Source, picture: ImageInput, outputs: Outputs, shots: Sequence[Shot], rate: float, progress: Progress
) -> Candidate:
    """Calibrate on good images that the model was not trained on."""
    plan = whole_frames(shots, picture)
    cutter, raw = Cutter(plan), network_for(source, picture, outputs, 1.0)
    measured, readings = [], []
    for shot in track(shots, "Scoring good images", len(shots), progress):
        cut = cutter.read(shot)
        readings.append(cut.readings)
        measured.append(raw.measure(cut.views))
    if not np.isfinite(measured).all():
        raise ExportError("the model gives NaN or infinite scores for good images: check --scale")
    scores, peaks = np.array(measured).T
    spread = _spread(scores)
    _check_is_detector(raw, cutter, shots, scores, spread)

    # The model has learnt nothing from these images, so a doubtful one hides no defect and may stay.
    odd = Outliers.among(scores / spread).with_tripped(readings).defective
    sound = np.delete(np.arange(len(shots)), odd)
    aside = set_aside(scores[sound])
    unseen, kept = sound[aside].tolist(), np.delete(sound, aside).tolist()
    calibration = Calibration.fit(scores[kept] / spread, peaks[kept] / spread, rate)
    blueprint = Blueprint(
        "foreign",
        plan,
        calibration,
        Guards.fit([readings[index] for index in kept]),
        licence="that of the wrapped model",
        origin=f"oddspot {oddspot.__version__}, another tool's model calibrated on {len(kept)} good images",
        settings={"scale": picture.scale},
        baseline=baseline([readings[index].glance for index in kept], calibration),
    )
    notes = [f"Looks defective, so it was left out: {shots[index]}" for index in odd] + calibration.caveats()
    network = network_for(source, picture, outputs, spread)
    return Candidate(blueprint, [network], [shots[i] for i in kept], [shots[i] for i in unseen], tuple(notes))


def _spread(scores: Array) -> float:
    """The unit of the model's own scale: from the median good image to a high one."""
    spread = float(np.subtract(*np.quantile(scores, [HIGH, 0.5])))
    if spread <= ROUNDING * np.abs(scores).max():
        raise ExportError(
            f"the model gives most of these images one score ({np.median(scores):g}), so there is nothing to "
            "calibrate: use good images that it was not trained on, check --scale, or export it without clamping"
        )
    return spread


def _check_is_detector(raw: Network, cutter: Cutter, shots: Sequence[Shot], scores: Array, spread: float) -> None:
    """That its score rises on damage, and that these images are new to it."""
    good, marked = (raw.measure(cutter(frame).views)[0] for frame in exercise([shots[0].pixels(cutter.plan.frame)]))
    if marked < good - spread:
        raise ExportError("the model's score falls when a frame is damaged, but an anomaly score must rise")
    probed = evenly(range(len(shots)), PROBED_FRAMES)
    views = np.concatenate([cutter.read(shots[index]).views for index in probed])
    if _knows_by_heart(raw, views, scores[probed], spread):
        raise ExportError(
            "the model seems to have been trained on these images: it scores them far lower than frames that differ "
            "only slightly, so a threshold set on them would reject most good parts. Name good images that it has "
            "not seen"
        )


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
