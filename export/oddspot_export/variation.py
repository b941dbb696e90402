"""Altered copies of good views: shifted ones are still good, blemished ones are not."""

import math

import numpy as np

from oddspot.frames import Array, resize

MAX_SHIFT = 0.04  # of the view's side


def shifted(views: Array, rng: np.random.Generator) -> Array:
    """Moved by whole pixels, which blurs nothing. A few frames cannot show every position that a part may take."""
    height, width = views.shape[2:]
    down, across = (max(1, round(MAX_SHIFT * side)) for side in (height, width))
    top, left = rng.integers(2 * down + 1), rng.integers(2 * across + 1)
    padded = np.pad(views, ((0, 0), (0, 0), (down, down), (across, across)), "reflect")
    return np.ascontiguousarray(padded[:, :, top : top + height, left : left + width])


def blemished(view: Array, rng: np.random.Generator) -> Array:
    """A [1, 3, h, w] view with one ragged spot or streak: darker, lighter, or pasted from elsewhere in it."""
    height, width = view.shape[2:]
    y, x = np.indices((height, width), np.float32)
    y, x, angle = y - rng.uniform(0.2, 0.8) * height, x - rng.uniform(0.2, 0.8) * width, rng.uniform(0, math.pi)
    length = rng.uniform(3, 22)
    breadth = math.exp(rng.uniform(math.log(0.7), math.log(length)))
    grain = resize(rng.standard_normal((20, 20, 1), np.float32), height, width)[..., 0]
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle) + grain
    cover = np.clip((1 - np.hypot(along / length, across / breadth)) * max(breadth / 1.5, 1.5), 0, 1)
    if rng.random() < 0.4:
        flipped = np.flip(view, int(rng.integers(2, 4))) if rng.random() < 0.5 else view
        other = np.roll(flipped, tuple(rng.integers(-25, 26, 2)), (2, 3))
    else:
        tint = rng.normal(0, 0.04, (1, 3, 1, 1)).astype(np.float32) * (np.ptp(view, axis=1).max() > 0)
        other = np.clip(view + (-1) ** int(rng.integers(2)) * rng.uniform(0.08, 0.4) * (1 + 0.3 * grain) + tint, 0, 1)
    return np.asarray(view + (other - view) * cover, np.float32)
