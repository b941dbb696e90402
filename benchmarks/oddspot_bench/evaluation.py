"""What a detector rejects and what it misses on labelled images."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oddspot import Detector, FrameError, OddspotError
from oddspot.archive import map_files
from oddspot.folders import StrPath
from oddspot.frames import Array, FrameSpec, conform, decode
from oddspot.result import Result
from oddspot_bench import metrics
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
    """Rates and `f1` are at the model's own threshold. Intervals are 95% ones."""

    model: str
    folder: str
    threshold: float
    auroc: float
    auroc_interval: tuple[float, float]
    false_rejects: Rate
    escapes: Rate
    f1: float
    best_possible_f1: float
    kinds: tuple[KindResult, ...]
    pixel_auroc: float | None
    aupro: float | None
    masks: int
    """How many defective images have one. The others take no part in the pixel figures."""
    seen_in_training: tuple[Path, ...] | None
    """None if the training folder was not given."""
    errors: tuple[str, ...]
    """One for each image that could not be inspected. These are in none of the figures."""
    images: tuple[Scored, ...] = field(repr=False)
    detector: Detector = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        data = {key: value for key, value in vars(self).items() if key not in ("detector", "images")}
        return data | {
            "false_rejects": asdict(self.false_rejects),
            "escapes": asdict(self.escapes),
            "kinds": [asdict(kind) for kind in self.kinds],
            "seen_in_training": None if self.seen_in_training is None else list(map(str, self.seen_in_training)),
        }

    @property
    def sentence(self) -> str:
        return (
            f"At its threshold of {self.threshold:.4g}, the model rejects {self.false_rejects.count} of "
            f"{self.false_rejects.total} good parts and lets {self.escapes.count} of {self.escapes.total} "
            "defective parts through."
        )


def evaluate(
    model: StrPath | Detector,
    folder: StrPath,
    *,
    training: StrPath | None = None,
    engine: str | None = None,
    pixels: bool = True,
    progress: Progress = silent,
) -> Evaluation:
    """Score a labelled folder with a model file, a zoo name or a loaded detector.

    `training` is the folder that the model learnt from, to check that no test image is in it. With `pixels` off,
    masks are not read.
    """
    detector = model if isinstance(model, Detector) else load(model, engine)
    labelled = {image.path: image for image in read_test_set(folder)}
    with_masks = pixels and any(image.mask for image in labelled.values())

    def reduce(path: Path, result: Result | FrameError) -> tuple[Labelled, float | FrameError, Array | None]:
        image = labelled[path]
        if isinstance(result, FrameError):
            return image, result, None
        return image, result.score, _pixel_counts(image, result) if with_masks else None

    images, errors, counts, masks = [], [], np.zeros((3, metrics.BINS)), 0
    for image, score, heat in track(map_files(detector, list(labelled), reduce), "Scoring", len(labelled), progress):
        if isinstance(score, FrameError):
            errors.append(str(score))
            continue
        images.append(Scored(image.path, image.kind, score))
        if heat is not None:
            counts += heat
            masks += image.mask is not None

    scores, kinds = np.array([image.score for image in images]), np.array([image.kind for image in images], object)
    good, bad, threshold = scores[kinds == GOOD], scores[kinds != GOOD], detector.threshold
    if not len(good) or not len(bad):
        raise OddspotError(f"no {'defective' if len(good) else 'good'} image could be inspected; first: {errors[0]}")
    area = metrics.auroc(good, bad)
    by_kind = {kind: scores[kinds == kind] for kind in sorted(set(kinds) - {GOOD})}
    pixel_auroc, aupro = metrics.pixel_areas(counts) if counts[1].any() else (None, None)
    return Evaluation(
        model=detector.name,
        folder=str(folder),
        threshold=threshold,
        auroc=area,
        auroc_interval=metrics.auroc_interval(area, len(good), len(bad)),
        false_rejects=Rate.of(good > threshold),
        escapes=Rate.of(bad <= threshold),
        f1=metrics.f1_at(good, bad, threshold),
        best_possible_f1=metrics.best_f1(good, bad),
        kinds=tuple(
            KindResult(kind, Rate.of(own <= threshold), metrics.auroc(good, own), metrics.f1_at(good, own, threshold))
            for kind, own in by_kind.items()
        ),
        pixel_auroc=pixel_auroc,
        aupro=aupro,
        masks=masks,
        seen_in_training=None if training is None else tuple(seen_in_training(list(labelled), training)),
        errors=tuple(errors),
        images=tuple(images),
        detector=detector,
    )


def _pixel_counts(image: Labelled, result: Result) -> Array | None:
    if image.mask is None:
        return metrics.pixel_counts(result.heatmap, None) if image.kind == GOOD else None
    try:
        grey = decode(image.mask).max(2, keepdims=True)
        # Any level but black marks a defect, except the faint ringing of a JPEG.
        marked = (grey > (grey.max() // 2 if image.mask.suffix.lower() in (".jpg", ".jpeg") else 0)) * np.uint8(255)
        mask = conform(marked, FrameSpec(*result.frame_size, 1, "uint8"))[..., 0] > 127
    except FrameError as error:
        raise OddspotError(f"the mask {image.mask} does not fit its image: {error}") from error
    return metrics.pixel_counts(result.heatmap, mask)
