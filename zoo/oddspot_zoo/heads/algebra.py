"""Steps that several heads take."""

import math

import numpy as np

from oddspot.frames import Array

FLOOR = 0.2  # added to an energy, which is about 1 on good frames: a speck of dust on a still background is no defect
SHRINKAGE = 1e-3  # of the mean variance, added to each: or directions that hardly vary would magnify rounding
MIN_VARIANCE = 1e-4  # serves identical images, which have no variance to go by
WHITENED_CELLS = 25_000  # enough for a covariance
RUN = 5  # parts in a row that stay in one fold

CHANGED_SHARE = 0.15  # of the cells, those that the flaws change most
FLAW_STRENGTH = 0.2  # a defect's variance beside the noise's: the faint ones are those that need the help
FAINT_FLAW = 0.3  # changes are scaled to one size, or a few gross ones would decide; fainter ones stay smaller
RIDGE = 1e-3  # keeps the directions defined when no flaw changed anything
DIRECTIONS = 80  # the others weigh almost nothing


def as_cells(features: Array) -> Array:
    """[views, channels, rows, columns] as [views, channels, cells]."""
    views, channels, rows, columns = features.shape
    return features.reshape(views, channels, rows * columns)


def patches_of(grid: tuple[int, ...], share: float) -> Array:
    """[cells, patches]: averages cells over overlapping squares, whose side is this share of the view's."""
    side = max(1, round(share * math.sqrt(math.prod(grid))))
    return np.ascontiguousarray(np.kron(*(_spans(cells, side) for cells in grid)).T)


def _spans(cells: int, length: int) -> Array:
    """[spans, cells]: means of `length` cells along one axis, each overlapping the next by about half."""
    length = min(length, cells)
    starts = np.linspace(0, cells - length, 1 + math.ceil(2 * (cells - length) / length)).round()[:, None]
    return np.asarray((np.arange(cells) >= starts) & (np.arange(cells) < starts + length), np.float32) / length


def whitener(x: Array) -> Array:
    """The matrix that gives [views, channels, cells] unit covariance, strongest direction first."""
    views, channels, cells = x.shape
    some = x[np.linspace(0, views - 1, min(views, 1 + WHITENED_CELLS // cells)).astype(int)]
    some = some - some.mean((0, 2), keepdims=True)
    flat = some.swapaxes(0, 1).reshape(channels, -1)
    variances, axes = np.linalg.eigh((flat @ flat.T).astype(float) / flat.shape[1])
    spreads = np.sqrt(variances + SHRINKAGE * variances.mean() + MIN_VARIANCE)
    return np.ascontiguousarray((axes / spreads).T[::-1], np.float32)


def energy(residuals: Array) -> Array:
    """[views, cells]: the squared length of each of [views, channels, cells]."""
    squares: Array = (residuals * residuals).sum(1)
    return squares + FLOOR


def soft_maximum(values: Array, sharpness: float) -> Array:
    """[views], from [views, cells]: log (mean of exp(s values)) / s, where s is the sharpness.

    Unlike the maximum, it tells a defect of several cells from one noisy cell.
    """
    top = values.max(1, keepdims=True)  # taken out, so that nothing overflows
    soft: Array = np.log(np.exp((values - top) * sharpness).mean(1)) / sharpness + top.reshape(-1)
    return soft


def most_changed(changes: Array) -> Array:
    """[n, channels]: the largest among what flaws added to [views, channels, cells]."""
    cells = changes.transpose(0, 2, 1).reshape(-1, changes.shape[1])
    sizes = np.square(cells).mean(1)
    return np.asarray(cells[sizes >= np.quantile(sizes, 1 - CHANGED_SHARE)])


def toward_flaws(changes: Array, directions: int = DIRECTIONS, chances: Array | None = None) -> Array:
    """Weighs each direction by s / (1 + s), where s is the variance along it of whitened [n, channels] changes.

    That is the likelihood ratio of a Gaussian defect in white noise: directions where defects do not show add
    only noise to the distance.
    """
    counts = 1 if chances is None else (chances * len(chances)).astype(np.float32)
    cells = changes * np.sqrt(counts / (np.square(changes).mean(1) + FAINT_FLAW))[:, None]
    variances, axes = np.linalg.eigh((cells.T @ cells).astype(float) + RIDGE * np.eye(cells.shape[1]))
    strengths = FLAW_STRENGTH * np.maximum(variances[-directions:], 0) / variances.mean()
    weights = strengths / (1 + strengths)
    return np.ascontiguousarray((axes[:, -directions:] * np.sqrt(weights / weights.sum())).T, np.float32)


def folds_of(parts: Array, folds: int, turn: int = 0) -> Array:
    """A fold for each view or frame, the same for those of one part. `turn` moves where the dealing starts.

    Parts are dealt out in short runs. One part turned over or lit anew is no look-alike, but its shots still follow
    each other. Yet each fold must come from all through the shift, or it would measure a drift that the last fit
    has seen.
    """
    known, numbers = np.unique(parts, return_inverse=True)
    total = len(known)
    runs = min(total, folds * max(1, total // (RUN * folds)))
    return np.asarray((numbers + turn) % total * runs // total % folds)
