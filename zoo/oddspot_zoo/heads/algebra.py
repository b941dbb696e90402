"""Steps that several heads take."""

import numpy as np

from oddspot.frames import Array

FLOOR = 0.2  # added to an energy, which is about 1 on good frames: a speck of dust on a still background is no defect
SHRINKAGE = 1e-3  # of the mean variance, added to each: or directions that hardly vary would magnify rounding
MIN_VARIANCE = 1e-4  # serves identical images, which have no variance to go by
RUN = 5  # parts in a row that stay in one fold


def as_cells(features: Array) -> Array:
    """[views, channels, rows, columns] as [views, channels, cells]."""
    views, channels, rows, columns = features.shape
    return features.reshape(views, channels, rows * columns)


def whitener(x: Array) -> Array:
    """The matrix that gives centred [views, channels, cells] unit covariance, strongest direction first."""
    cells = x.transpose(1, 0, 2).reshape(x.shape[1], -1)
    variances, axes = np.linalg.eigh((cells @ cells.T).astype(float) / cells.shape[1])
    spreads = np.sqrt(variances + SHRINKAGE * variances.mean() + MIN_VARIANCE)
    return np.ascontiguousarray((axes / spreads).T[::-1], np.float32)


def energy(residuals: Array) -> Array:
    """[views, cells]: the squared length of each of [views, channels, cells]."""
    squares: Array = (residuals * residuals).sum(1)
    return squares + FLOOR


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
