"""Changes to the line, most so small that no operator would call them a change of product.

They share no code with training's copies.
"""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFilter

from oddspot.frames import Array

BORDER = 0.07  # of the longer side: mirrored, and wide enough to fill what a motion brings into view


def _lit(frame: Array, gains: tuple[float, ...] = (1, 1, 1), gamma: float = 1, noise: float = 0) -> Array:
    colours = np.array(gains if frame.ndim == 3 else gains[1], np.float32)
    table = 255 * (np.arange(256, dtype=np.float32) / 255) ** gamma
    levels = table[frame] * colours
    if noise:
        levels += noise * np.random.default_rng(int(frame.sum())).standard_normal(frame.shape, np.float32)
    return np.asarray(levels.round().clip(0, 255), np.uint8)


def _aimed(frame: Array, shift: float = 0, degrees: float = 0) -> Array:
    height, width = frame.shape[:2]
    border = round(BORDER * max(height, width))
    mirrored = np.pad(frame, [(border, border)] * 2 + [(0, 0)] * (frame.ndim - 2), "reflect")
    offset = round(shift * width), round(shift * height)
    image = Image.fromarray(mirrored).rotate(degrees, Image.Resampling.BICUBIC, translate=offset)
    return np.asarray(image.crop((border, border, border + width, border + height)))


def _defocused(frame: Array, share: float = 0.0015) -> Array:
    return np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(share * max(frame.shape))))


def _stored(frame: Array) -> Array:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))


# Of 8-bit frames, [height, width] or [height, width, 3].
CHANGES: dict[str, Callable[[Array], Array]] = {
    "lamp 10% dimmer": partial(_lit, gains=(0.9, 0.9, 0.9)),
    "lamp 5% brighter": partial(_lit, gains=(1.05, 1.05, 1.05)),
    "white balance 4% warmer": partial(_lit, gains=(1.04, 1, 0.96)),
    "gamma 0.92": partial(_lit, gamma=0.92),
    "camera moved by 1%": partial(_aimed, shift=0.01),
    "camera turned by 1 degree": partial(_aimed, degrees=1),
    "blur of 0.15% of the frame": _defocused,
    "noise of 2 levels": partial(_lit, noise=2),
    "JPEG at quality 85": _stored,
}

# Larger ones, by the cause that `Watch` should name.
DRIFTS: dict[str, Callable[[Array], Array]] = {
    "brightness": partial(_lit, gains=(0.85, 0.85, 0.85)),
    "colour": partial(_lit, gains=(1.06, 1, 0.94)),
    "focus": partial(_defocused, share=0.005),
    "position": partial(_aimed, shift=0.03),
}
other_lot = partial(_lit, gains=(0.95, 0.8, 0.7), gamma=1.2)  # darker and browner: well past what a model tolerates
