"""Accuracy figures, all from counts of good and defective cases at each level of the score.

NumPy does them in a few lines, where importing a statistics library would take longer than scoring 200 images.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oddspot.frames import Array

Z = 1.959964  # 95%, two-sided
BINS = 8192  # of heat: the areas are then right to four digits
PRO_LIMIT = 0.3  # as MVTec defined AUPRO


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
    return _area(*_counts(good, bad))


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
    return float(_f1((good > threshold).sum(), (bad > threshold).sum(), len(bad)))


def best_f1(good: Array, bad: Array) -> float:
    """At the threshold that suits these very images, which no line can know beforehand."""
    rejected, caught = map(_from_the_top, _counts(good, bad))
    return float(_f1(rejected, caught, len(bad)).max())


def roc(good: Array, bad: Array) -> tuple[Array, Array]:
    """The shares rejected and caught, at the curve's corners alone."""
    rejected, caught = map(_from_the_top, _counts(good, bad))
    across, up = np.diff(rejected), np.diff(caught)
    corners = np.concatenate([[True], across[:-1] * up[1:] != up[:-1] * across[1:], [True]])
    return rejected[corners] / len(good), caught[corners] / len(bad)


def pixel_counts(heatmap: Array, mask: Array | None) -> Array:
    """[3, BINS]: by heat, the sound pixels, the defective ones, and those again with each defect weighing 1.

    Counts add up over images, so memory does not grow with the test set.
    """
    # The root spreads out the low scores, where most pixels lie.
    bins = (np.sqrt(np.maximum(heatmap, 0)) * np.float32(BINS - 1)).astype(np.intp)
    counts = np.zeros((3, BINS))
    counts[0] = np.bincount(bins.ravel(), minlength=BINS)
    if mask is not None and mask.any():
        from scipy import ndimage  # slow to import

        (area,) = ndimage.find_objects(mask.view(np.uint8))
        inside = bins[area][mask[area]]
        regions = ndimage.label(mask[area], np.ones((3, 3)))[0][mask[area]]
        counts[1] = np.bincount(inside, minlength=BINS)
        counts[2] = np.bincount(inside, 1 / np.bincount(regions)[regions], BINS)
        counts[0] -= counts[1]
    return counts


def pixel_areas(counts: Array) -> tuple[float, float]:
    """Pixel AUROC, and AUPRO: the mean overlap per defect, up to 30% of sound pixels flagged, scaled to 1."""
    sound, defective, by_defect = counts
    flagged, overlap = _shares(sound), _shares(by_defect)
    inside = flagged < PRO_LIMIT
    at_limit = np.interp(PRO_LIMIT, flagged, overlap)
    pro = np.trapezoid(np.append(overlap[inside], at_limit), np.append(flagged[inside], PRO_LIMIT))
    return _area(sound, defective), float(pro / PRO_LIMIT)


def _counts(good: Array, bad: Array) -> tuple[Array, Array]:
    """How many of each lie at each score, lowest first."""
    levels, ranks = np.unique(np.concatenate([good, bad]), return_inverse=True)
    of_good, of_bad = (np.bincount(part, minlength=len(levels)) for part in np.split(ranks, [len(good)]))
    return of_good, of_bad


def _from_the_top(counts: Array) -> Array:
    """How many are over a threshold, as it falls from above all levels to below them."""
    return np.append(0, np.cumsum(counts[::-1]))


def _shares(counts: Array) -> Array:
    return np.asarray(_from_the_top(counts) / counts.sum())


def _area(good: Array, bad: Array) -> float:
    """Under the ROC curve of these counts."""
    return float(np.trapezoid(_from_the_top(bad), _from_the_top(good)) / (good.sum() * bad.sum()))


def _f1(rejected: Any, caught: Any, defective: int) -> Array:
    return np.asarray(2 * caught / (caught + rejected + defective))
