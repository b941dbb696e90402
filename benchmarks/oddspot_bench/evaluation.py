"""What a detector rejects and what it misses on labelled images."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oddspot import Detector, FrameError, OddspotError
from oddspot.archive import map_files
from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot.result import Result
from oddspot_bench import metrics
from oddspot_bench.acceptance import Acceptance, Requirement, check_limit
from oddspot_bench.masks import defects_are_black, read_mask
from oddspot_bench.metrics import Rate
from oddspot_bench.testset import GOOD, Labelled, read_test_set, seen_in_training
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.catalogue.pulling import load


@dataclass(frozen=True)
class Scored:
    path: Path
    kind: str
    score: float


@dataclass(frozen=True)
class KindResult:
    """One kind of defect, against all the good images."""

    kind: str
    escapes: Rate
    auroc: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """Rates and `f1` are at the model's own threshold. Intervals are 95% ones.

    With good images alone, the figures that take defective ones are None.
    """

    model: str
    sha256: str
    folder: str
    threshold: float
    auroc: float | None
    auroc_interval: tuple[float, float] | None
    false_rejects: Rate
    escapes: Rate | None
    f1: float | None
    best_possible_f1: float | None
    kinds: tuple[KindResult, ...]
    pixel_auroc: float | None
    aupro: float | None
    iou: float | None
    """The mean intersection over union of `result.mask` and the true mask, on the defects that are caught."""
    masks: int
    """How many defective images have one. The others take no part in the pixel figures."""
    seen_in_training: tuple[Path, ...] | None
    """None if the training folder was not given."""
    errors: tuple[str, ...]
    """One for each image that could not be inspected. These are in none of the figures."""
    acceptance: Acceptance | None
    """None unless a limit was given."""
    images: tuple[Scored, ...] = field(repr=False)
    detector: Detector = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        data = {key: value for key, value in vars(self).items() if key not in ("detector", "images")}
        return data | {
            "false_rejects": asdict(self.false_rejects),
            "escapes": self.escapes and asdict(self.escapes),
            "acceptance": self.acceptance and asdict(self.acceptance),
            "kinds": [asdict(kind) for kind in self.kinds],
            "seen_in_training": None if self.seen_in_training is None else list(map(str, self.seen_in_training)),
        }

    @property
    def sentence(self) -> str:
        rejects, escapes = self.false_rejects, self.escapes
        bad = f" and lets {escapes.count} of {escapes.total} defective parts through" if escapes else ""
        good = f"rejects {rejects.count} of {rejects.total} good parts"
        return f"At its threshold of {self.threshold}, the model {good}{bad}."


class _Pixels(NamedTuple):
    counts: Array
    iou: float | None = None


def evaluate(
    model: StrPath | Detector,
    folder: StrPath,
    *,
    training: StrPath | None = None,
    engine: str | None = None,
    pixels: bool = True,
    max_false_rejects: float | None = None,
    max_escapes: float | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a labelled folder with a model file, a zoo name or a loaded detector.

    `training` is the folder that the model learnt from, to check that no test image is in it. With `pixels` off,
    masks are not read. The two limits are shares, and give the result an `acceptance`.
    """
    check_limit(max_false_rejects)
    check_limit(max_escapes)
    detector = model if isinstance(model, Detector) else load(model, engine)
    labelled = {image.path: image for image in read_test_set(folder)}
    masks = [image.mask for image in labelled.values() if image.mask] if pixels else []
    black = defects_are_black(masks)

    def reduce(path: Path, result: Result | FrameError) -> tuple[Labelled, float | FrameError, _Pixels | None]:
        image = labelled[path]
        if isinstance(result, FrameError):
            return image, result, None
        return image, result.score, _against_mask(image, result, black) if masks else None

    images, errors, counts, ious, masked = [], {}, np.zeros((3, metrics.BINS)), [], 0
    for image, score, found in track(map_files(detector, list(labelled), reduce), "Scoring", len(labelled), progress):
        if isinstance(score, FrameError):
            errors[image] = str(score)
            continue
        images.append(Scored(image.path, image.kind, score))
        if found is not None:
            counts += found.counts
            masked += image.mask is not None
            ious += [] if found.iou is None else [found.iou]

    scores, kinds = np.array([image.score for image in images]), np.array([image.kind for image in images], object)
    good, bad, threshold = scores[kinds == GOOD], scores[kinds != GOOD], detector.threshold
    if not len(good) or (not len(bad) and any(image.kind != GOOD for image in errors)):
        first = next(iter(errors.values()))
        raise OddspotError(f"no {'defective' if len(good) else 'good'} image could be inspected; first: {first}")
    area = metrics.auroc(good, bad) if len(bad) else None
    by_kind = {kind: scores[kinds == kind] for kind in sorted(set(kinds) - {GOOD})}
    pixel_auroc, aupro = metrics.pixel_areas(counts) if counts[1].any() else (None, None)
    seen = None if training is None else tuple(seen_in_training(list(labelled), training))
    limits = {"false rejects": max_false_rejects, "escapes": max_escapes}
    return Evaluation(
        model=detector.name,
        sha256=detector.sha256,
        folder=str(folder),
        threshold=threshold,
        auroc=area,
        auroc_interval=None if area is None else metrics.auroc_interval(area, len(good), len(bad)),
        false_rejects=Rate.of(good > threshold),
        escapes=Rate.of(bad <= threshold) if len(bad) else None,
        f1=metrics.f1_at(good, bad, threshold) if len(bad) else None,
        best_possible_f1=metrics.best_f1(good, bad) if len(bad) else None,
        kinds=tuple(
            KindResult(kind, Rate.of(own <= threshold), metrics.auroc(good, own), metrics.f1_at(good, own, threshold))
            for kind, own in by_kind.items()
        ),
        pixel_auroc=pixel_auroc,
        aupro=aupro,
        iou=float(np.mean(ious)) if ious else None,
        masks=masked,
        seen_in_training=seen,
        errors=tuple(errors.values()),
        acceptance=_acceptance(limits, images, list(errors), set(seen or ()), threshold),
        images=tuple(images),
        detector=detector,
    )


def _acceptance(
    limits: Mapping[str, float | None],
    images: Sequence[Scored],
    uninspected: Sequence[Labelled],
    seen: Container[Path],
    threshold: float,
) -> Acceptance | None:
    """A training image proves nothing, and a line would eject a good part that it could not inspect."""
    new = [image for image in images if image.path not in seen]
    rejects = [image.score > threshold for image in new if image.kind == GOOD]
    rejects += [True for image in uninspected if image.kind == GOOD]
    escapes = [image.score <= threshold for image in new if image.kind != GOOD]
    requirements = [
        Requirement.of(name, limit, sum(wrong), len(wrong))
        for (name, limit), wrong in zip(limits.items(), (rejects, escapes), strict=True)
        if limit is not None
    ]
    return Acceptance.of(requirements) if requirements else None


def _against_mask(image: Labelled, result: Result, black: bool) -> _Pixels | None:
    if image.mask is None:
        return _Pixels(metrics.pixel_counts(result.heatmap, None)) if image.kind == GOOD else None
    mask = read_mask(image.mask, result.frame_size, black)
    iou = float((mask & result.mask).sum() / (mask | result.mask).sum()) if result.is_anomalous else None
    return _Pixels(metrics.pixel_counts(result.heatmap, mask), iou)
