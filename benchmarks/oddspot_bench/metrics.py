"""Accuracy figures. scikit-learn supplies the curves; the intervals and the overlap per region are ours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from sklearn import metrics

from oddspot.frames import Array

Z = 1.959964  # 95%, two-sided
BINS = 8192
PRO_LIMIT = 0.3


@dataclass(frozen=True)
class Rate:
    """A count out of a total, with Wilson's 95% interval."""

    count: int
    total: int
    rate: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, hits: Array) -> Self:
        count, total = int(hits.sum()), len(hits)
        centre, reach = count + Z**2 / 2, Z * (count * (total - count) / total + Z**2 / 4) ** 0.5
        low, high = ((centre + side * reach) / (total + Z**2) for side in (-1, 1))
        return cls(count, total, count / total, (max(0.0, low), min(1.0, high)))


def auroc(good: Array, bad: Array) -> float:
    return float(metrics.roc_auc_score(*_labelled(good, bad)))


def auroc_interval(area: float, good: int, bad: int) -> tuple[float, float]:
    """Every true area t that lies within 1.96 of its own standard errors of `area`.

    The variance is Hanley and McNeil's with the class sizes averaged, as Newcombe proposed:
    t (1 - t) (1 + ((m + n) / 2 - 1) ((1 - t) / (2 - t) + t / (1 + t))) / (m n).
    A bootstrap would give no width at all to a perfect result on ten images.
    """
    t = np.append(np.linspace(0, 1, 20001), area)
    variance = t * (1 - t) * (1 + ((good + bad) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / (good * bad)
    plausible = t[(t - area) ** 2 <= Z**2 * variance]
    return float(plausible.min()), float(plausible.max())


def f1_at(good: Array, bad: Array, threshold: float) -> float:
    labels, scores = _labelled(good, bad)
    return float(metrics.f1_score(labels, scores > threshold, zero_division=0))


def best_f1(good: Array, bad: Array) -> float:
    """At the threshold that suits these very images, which no line can know beforehand."""
    precision, recall, _ = metrics.precision_recall_curve(*_labelled(good, bad))
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-12)).max())


def roc(good: Array, bad: Array) -> tuple[Array, Array]:
    rejected, caught, _ = metrics.roc_curve(*_labelled(good, bad))
    return rejected, caught


def pixel_counts(heatmap: Array, mask: Array | None) -> Array:
    """[3, BINS]: by heat, the sound pixels, the defective ones, and those again with each defect weighing 1.

    Counts add up over images, so memory does not grow with the test set.
    """
    # The root spreads out the low scores, where most pixels lie.
    bins = (np.sqrt(np.maximum(heatmap, 0)) * np.float32(BINS - 1)).astype(np.intp)
    counts = np.zeros((3, BINS))
    counts[0] = np.bincount(bins.ravel(), minlength=BINS)
    if mask is not None and mask.any():
        (area,) = ndimage.find_objects(mask.view(np.uint8))
        inside = bins[area][mask[area]]
        regions = ndimage.label(mask[area], np.ones((3, 3)))[0][mask[area]]
        counts[1] = np.bincount(inside, minlength=BINS)
        counts[2] = np.bincount(inside, 1 / np.bincount(regions)[regions], BINS)
        counts[0] -= counts[1]
    return counts


def pixel_areas(counts: Array) -> tuple[float, float]:
    """Pixel AUROC, and AUPRO: the mean overlap per defect, up to 30% of sound pixels flagged, scaled to 1."""
    labels, levels = _labelled(np.arange(BINS), np.arange(BINS))
    area = metrics.roc_auc_score(labels, levels, sample_weight=counts[:2].ravel())
    flagged, overlap, _ = metrics.roc_curve(labels, levels, sample_weight=counts[::2].ravel(), drop_intermediate=False)
    inside = flagged < PRO_LIMIT
    curve = np.append(flagged[inside], PRO_LIMIT), np.append(overlap[inside], np.interp(PRO_LIMIT, flagged, overlap))
    return float(area), float(metrics.auc(*curve) / PRO_LIMIT)


def _labelled(good: Array, bad: Array) -> tuple[Array, Array]:
    return np.repeat([False, True], [len(good), len(bad)]), np.concatenate([good, bad])
