"""Copies of good views that are still good, but new to a model that has learnt the originals."""

import numpy as np

from oddspot.frames import Array

MAX_SHIFT = 0.04  # of the view's side


def shifted(views: Array, rng: np.random.Generator) -> Array:
    """Moved by whole pixels, which blurs nothing."""
    height, width = views.shape[2:]
    down, across = (max(1, round(MAX_SHIFT * side)) for side in (height, width))
    top, left = rng.integers(2 * down + 1), rng.integers(2 * across + 1)
    padded = np.pad(views, ((0, 0), (0, 0), (down, down), (across, across)), "reflect")
    return np.ascontiguousarray(padded[:, :, top : top + height, left : left + width])
