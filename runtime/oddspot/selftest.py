"""A generated frame whose answer is stored in the model, to catch an engine or CPU that computes otherwise."""

from collections.abc import Mapping

import numpy as np

from oddspot.frames import Array, FrameSpec

SAMPLES = 64  # part of the file format


def probe(spec: FrameSpec) -> Array:
    """Diagonal ramps with a darker wedge. Part of the file format: never change it."""
    y, x = np.arange(spec.height), np.arange(spec.width)
    down = (y * 192 // spec.height % 48).astype(np.uint8)
    across = ((x * 320 // spec.width % 40)[:, None] + 8 * np.arange(spec.channels) + 128).astype(np.uint8)
    pixels = (down[:, None] + across.ravel()).reshape(spec.shape)
    # A lopsided shape gives a model that aligns its part one clear pose.
    for row in range(spec.height * 3 // 8, spec.height * 5 // 8):
        pixels[row, spec.width // 8 : (8 * row - 2 * spec.height) * 7 * spec.width // (24 * spec.height)] //= 8
    return pixels if spec.dtype == "uint8" else pixels * np.uint16(257)


def fingerprint(outputs: Mapping[str, Array]) -> Array:
    """The score, then evenly spaced cells of the heatmap."""
    cells = outputs["heatmap"].ravel()
    return np.append(outputs["score"], cells[np.arange(SAMPLES) * len(cells) // SAMPLES])
