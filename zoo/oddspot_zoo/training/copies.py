"""A good frame as the camera may see it on another day: lit, aimed, focused and stored a little differently.

Each change is of the whole frame, and comes before preprocessing as a real one would. So a model learns to overlook a
dimmer lamp, but not a darker part.
"""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from oddspot.frames import Array
from oddspot_export.preprocess.plan import Plan

CHANCE = 0.6  # of each change in a copy: all of them together are rarer than a few
GAIN = 0.86, 1.1  # lamps mostly age downward
TINT = 0.05  # of each colour's gain
GAMMA, GAMMA_CHANCE = (0.88, 1.12), 0.3  # in place of a gain: both at once would look just like a darker part
STRAY_LIGHT = 0.01  # of the range of levels, more or less
SHIFT, TURN = 0.02, math.radians(1.5)  # a share of the frame's sides, and an angle
MAX_WINDOWS_ACROSS = 4  # where a frame has more, that much motion would carry a part out of its own
BLUR = 0.002  # a Gaussian's deviation, as a share of a window's longer side
NOISE = 3 / 255  # of the range of levels
JPEG_QUALITY = 80, 96
FINER = 1.2  # a frame is disturbed at no less than this many times the view's resolution, which is far quicker
JPEG_MAX_SIDE = 65_500


@dataclass(frozen=True)
class _Motion:
    """Lengths are in pixels."""

    down: int
    across: int
    angle: float

    def __call__(self, plane: Array) -> Array:
        """What comes into view mirrors the edge."""
        height, width = plane.shape
        pad = 2 + max(abs(self.down), abs(self.across)) + math.ceil(abs(self.angle) * max(height, width) / 2)
        wide, left, top = np.pad(plane, pad, "reflect"), pad + self.across, pad + self.down
        if not self.angle:
            return wide[top : top + height, left : left + width]
        cos, sin, x, y = math.cos(self.angle), math.sin(self.angle), width / 2, height / 2
        affine = cos, -sin, left + x - cos * x + sin * y, sin, cos, top + y - sin * x - cos * y
        image = Image.fromarray(wide)
        return np.asarray(image.transform((width, height), Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC))


def disturbed(pixels: Array, plan: Plan, rng: np.random.Generator) -> Array:
    """A copy of a [height, width, channels] frame."""

    def sometimes(low: float, high: float, otherwise: float = 0.0) -> float:
        return rng.uniform(low, high) if rng.random() < CHANCE else otherwise

    (height, width, channels), window, (low, high) = pixels.shape, plan.windows[0], plan.levels
    scales = [np.divide((each.windows[0].height, each.windows[0].width), each.view).min() for each in plan.apart]
    shrink = max(1, int(min(scales) / FINER))
    window_side = max(window.height, window.width)
    reach = min(1, MAX_WINDOWS_ACROSS * window_side / max(height, width))
    down, across = (round(sometimes(-SHIFT, SHIFT) * reach * side / shrink) for side in (height, width))
    moved = _Motion(down, across, sometimes(-TURN, TURN) * reach)
    lamp, gamma = (1.0, rng.uniform(*GAMMA)) if rng.random() < GAMMA_CHANCE else (sometimes(*GAIN, 1), 1.0)
    gains = np.asarray(rng.uniform(-1, 1, channels) * sometimes(0, TINT) + 1) * lamp
    blur, noise = sometimes(0, BLUR * window_side), sometimes(0, NOISE)
    stray = sometimes(-STRAY_LIGHT, STRAY_LIGHT)

    planes = []
    for channel, gain in enumerate(gains.tolist()):  # one at a time, since a large frame's floats fill the memory
        plane = np.asarray(Image.fromarray(pixels[..., channel].astype(np.float32)).reduce(shrink))
        plane = ndimage.gaussian_filter(moved(plane), blur / shrink)
        plane = (plane - low) * (gain / (high - low))
        plane = np.copysign(np.abs(plane) ** gamma, plane) + stray
        if noise:  # shrinking would have averaged it
            plane += noise / shrink * rng.standard_normal(plane.shape, np.float32)
        planes.append((plane * (high - low) + low).round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype))
    small = np.stack(planes, -1)
    if small.dtype == np.uint8 and max(small.shape) < JPEG_MAX_SIDE and (quality := sometimes(*JPEG_QUALITY)):
        small = _compressed(small, round(100 - (100 - quality) / shrink))
    return np.ascontiguousarray(small.repeat(shrink, 1)[:, :width].repeat(shrink, 0)[:height])


def _compressed(pixels: Array, quality: int) -> Array:
    stream = io.BytesIO()
    Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream)).reshape(pixels.shape)
