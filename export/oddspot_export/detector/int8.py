"""An INT8 detector: quantise the network, calibrate again, and hold it to the fp32 one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oddspot.frames import Array
from oddspot.metadata import ModelInfo
from oddspot.modelfile import ModelFile
from oddspot.result import Result
from oddspot_export.detector.calibration import Calibration, Scale
from oddspot_export.detector.candidate import Candidate
from oddspot_export.detector.challenge import challenge
from oddspot_export.detector.containers import replacement_notes, save, seal
from oddspot_export.detector.network import Network
from oddspot_export.detector.parity import Difference, enforce, exercise
from oddspot_export.detector.variation import shifted
from oddspot_export.detector.writer import Written, build, results_by_engine
from oddspot_export.errors import ExportError
from oddspot_export.graph.quantise import SHARES, quantise, speed_note
from oddspot_export.preprocess.cutter import Cutter
from oddspot_export.preprocess.plan import Plan
from oddspot_export.progress import Progress, silent
from oddspot_export.shots import Shot, evenly

CALIBRATION_VIEWS, CHECK_VIEWS = 96, 24  # enough for deciles, and for a root mean square
MIN_FRAMES = 3  # of each, however many windows a frame has
RANGE_STRIDE = 4  # the ranges settle on one frame in this many
MIN_MAP_SPREAD = 0.25  # of the old one, however far rounding lifts the centre
SCORE_LIMIT, MAP_LIMIT = 0.03, 0.04  # root mean square, on the score's scale
FAR = 16  # in spreads: where a clear defect lies
MARGIN = 0.1  # a verdict this far from the threshold must not change
SELF_TEST_TOLERANCE = 0.05  # engines round INT8 differently; saturation is far larger


def write_int8(candidate: Candidate, path: Path, progress: Progress = silent) -> Written:
    """With no `unseen` images, the challenge takes those of `good` that did not calibrate the quantising."""
    blueprint, (network, *others), plan = candidate.blueprint, candidate.networks, candidate.blueprint.plan
    if others:
        raise ExportError("INT8 is for models with one network, and this one has one for each kind of region")
    # Alternate images calibrate and check.
    calibrating = evenly(candidate.good[::2], max(MIN_FRAMES, CALIBRATION_VIEWS // len(plan.windows)))
    checking = evenly(candidate.good[1::2], max(MIN_FRAMES, CHECK_VIEWS // len(plan.windows)))
    seen, ranges = _calibration_views(calibrating, plan)
    before = np.array([network.measure(views) for views in seen])
    frames = list(exercise([shot.pixels(plan.frame) for shot in checking]))
    fp32 = build(candidate, path)
    expected = next(iter(results_by_engine(fp32, frames).values()))

    for number, share in enumerate(SHARES):
        progress("Quantising", number, len(SHARES))
        quantised = Network.of(quantise(network.model, ranges, share))
        calibration = recalibrate(blueprint.calibration, before, np.array([quantised.measure(each) for each in seen]))
        small = Candidate(replace(blueprint, calibration=calibration, precision="int8"), [quantised])
        file = build(small, path, SELF_TEST_TOLERANCE)
        try:
            parity = enforce(_differences(file, frames, expected))
            break
        except ExportError:
            if share == SHARES[-1]:
                raise

    challenged = challenge(replace(small, unseen=candidate.unseen or checking), progress)
    file = seal(file, replace(ModelInfo.of(file), challenge=challenged.blueprint.challenge))
    gain = speed_note(fp32, file, {"image": frames[0][None]})
    notes = (*candidate.notes, f"The last {share:.0%} of the convolutions are INT8.", gain, *replacement_notes(path))
    save(file)
    return Written(path, parity, ModelInfo.of(file), notes)


def _calibration_views(shots: Sequence[Shot], plan: Plan) -> tuple[list[Array], list[Array]]:
    """The views of each frame that the threshold is carried over on; and single ones for the activations' ranges."""
    cutter, rng = Cutter(plan), np.random.default_rng(0)
    seen, to_mark = [], []
    for number, shot in enumerate(shots):
        frame = shot.pixels(plan.frame)
        seen.append(cutter(frame).views)
        if number % RANGE_STRIDE == 0:
            to_mark.append(frame)
    # Training images score lower than new ones will. Shifted copies reach the range where the threshold lies.
    seen += [shifted(views, rng) for views in seen]
    # With blemished copies, or a defect's activations would be clipped to those of good parts.
    marked = [cutter(frame).views for frame in exercise(to_mark)]
    return seen, [view[None] for views in (*seen[::RANGE_STRIDE], *marked) for view in views]


def recalibrate(old: Calibration, before: Array, after: Array) -> Calibration:
    """Carry a calibration over, given [frames, 2] distances and peaks of the same frames from both networks.

    The good images may be the training images, whose own distances would set the threshold too low. So the stored
    held-out distances are moved by what quantising does to each quantile, its noise included.
    """

    def moved(values: object, column: int) -> Array:
        # Deciles, since single order statistics are noisy.
        source, target = (np.quantile(pairs[:, column], np.linspace(0.05, 0.95, 10)) for pairs in (before, after))
        return np.asarray(values + np.interp(np.asarray(values), source, target - source))

    # Rounding noise lifts a map's low values and leaves its high ones, so the scale's far end stays in place.
    centre, spread = float(moved(old.heatmap.centre, 1)), old.heatmap.spread
    heatmap = Scale(centre, max(spread - (centre - old.heatmap.centre) / FAR, MIN_MAP_SPREAD * spread))
    held_out = moved(old.held_out, 0)
    accepted = tuple(moved(np.array(old.accepted), 0).round(5).tolist())
    new = Calibration(Scale.fit(held_out), heatmap, tuple(held_out.round(5).tolist()), 0.0, None, accepted)
    if old.false_reject_rate is not None:
        return new.at_rate(old.false_reject_rate)
    return replace(new, threshold=new.threshold_at(float(moved(old.score.invert(old.threshold), 0))))


def _differences(file: ModelFile, frames: Sequence[Array], expected: Sequence[Result]) -> list[Difference]:
    differences = []
    for engine, results in results_by_engine(file, frames).items():
        pairs = list(zip(results, expected, strict=True))
        flips = sum(a.is_anomalous != b.is_anomalous and abs(b.score - b.threshold) > MARGIN for a, b in pairs)
        # Calibrating again stretches the scale's far end, where no verdict or box depends on it.
        top = expected[0].threshold + MARGIN
        found = {
            "scores": (_rms([min(a.score, top) - min(b.score, top) for a, b in pairs]), SCORE_LIMIT),
            "heatmaps": (_rms([a.cells.clip(0, top) - b.cells.clip(0, top) for a, b in pairs]), MAP_LIMIT),
            "verdicts": (flips, 0),
        }
        differences += [Difference(engine, "fp32", name, *pair, len(frames)) for name, pair in found.items()]
    return differences


def _rms(values: Sequence[Array | float]) -> float:
    return float(np.sqrt(np.mean(np.square(np.array(values)))))
