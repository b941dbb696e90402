"""From what the caller has (array, path, bytes, PIL image) to the pixels that a model takes."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from oddspot.errors import FrameError, brief
from oddspot.imagefile import Array as Array
from oddspot.imagefile import Opened, open_image, open_pillow

type Frame = Array | str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
type ChannelOrder = Literal["rgb", "bgr"]

MAX_PIXELS = 80_000_000  # over the usual industrial sensors, and under Pillow's warning
# Crops of one product differ by a few rows; 4:3 against 3:2 (12.5%) is another camera.
ASPECT_TOLERANCE = 1.10
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# How far apart a pixel's channels may be, as a share of the frame's top level. Lossy coding leaves a little colour.
GREY_TOLERANCE = 0.03


class Sizes(NamedTuple):
    """The smallest and largest frames of a camera whose frames vary in their proportions."""

    min_height: int
    min_width: int
    max_height: int
    max_width: int

    def hold(self, height: int, width: int) -> bool:
        return self.min_height <= height <= self.max_height and self.min_width <= width <= self.max_width

    def __str__(self) -> str:
        return f"{self.min_width}x{self.min_height} to {self.max_width}x{self.max_height}"


@dataclass(frozen=True)
class FrameSpec:
    """The camera's frame, as a model expects it."""

    height: int
    width: int
    channels: int
    dtype: str
    sizes: Sizes | None = field(default=None, compare=False)
    """Where frames vary, those that are stretched to this height and width."""

    @classmethod
    def of(cls, pixels: Array) -> FrameSpec:
        height, width, channels = pixels.shape
        return cls(height, width, channels, pixels.dtype.name)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def __str__(self) -> str:
        colour = "grey" if self.channels == 1 else "colour"
        stretched = f", stretched from {self.sizes}" if self.sizes else ""
        return f"{self.width}x{self.height} {colour} {np.iinfo(self.dtype).bits}-bit{stretched}"


def decode(frame: Frame, channel_order: ChannelOrder = "rgb") -> Array:
    """Upright pixels as [height, width, 1 or 3], uint8 or uint16, RGB.

    `channel_order` describes arrays only: files and PIL images know their own.
    """
    if channel_order not in ("rgb", "bgr"):
        raise FrameError(f"channel_order must be 'rgb' or 'bgr', not {channel_order!r}")
    if isinstance(frame, np.ndarray):
        return _tidy(frame, bgr=channel_order == "bgr")
    with opened(frame) as image:
        return _tidy(image.read())


@contextmanager
def opened(frame: Frame) -> Iterator[Opened]:
    """An encoded frame whose size is known, and within the limit, before any pixel is decoded."""
    if not isinstance(frame, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
        raise FrameError(f"a frame is an array, a path, bytes or a PIL image, not {type(frame).__name__}")
    name = os.fspath(frame) if isinstance(frame, str | os.PathLike) else "the image"
    try:
        with ExitStack() as files:
            if isinstance(frame, Image.Image):
                image = open_pillow(frame)
            elif isinstance(frame, str | os.PathLike):
                image = open_image(files.enter_context(open(frame, "rb")))
            else:
                image = open_image(io.BytesIO(frame))
            _check_size(image.height, image.width)
            yield image
    except UnidentifiedImageError as error:
        raise FrameError(f"cannot read {name}: its header is damaged") from error
    except Exception as error:  # the decoders raise many types on damaged files
        raise FrameError(f"cannot read {name}: {brief(error)}") from error


def check_colour(pixels: Array, spec: FrameSpec) -> None:
    """A grey model takes grey that was saved as RGB. Real colour it would not see: a stain could vanish."""
    if pixels.shape[2] <= spec.channels:
        return
    red, green, blue = np.moveaxis(pixels, -1, 0)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if (high - low).max() > max(2, GREY_TOLERANCE * high.max()):
        raise FrameError(
            "the frame has colour, which a model of grey frames cannot inspect: use this camera's own model"
        )


def conform(pixels: Array, spec: FrameSpec) -> Array:
    """Bring decoded pixels to a model's size, channel count and depth."""
    if pixels.shape == spec.shape and pixels.dtype == spec.dtype:
        return np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    _check_camera(height, width, spec)
    if (height, width) != (spec.height, spec.width):
        pixels = resize(pixels, spec.height, spec.width)
    gain = np.iinfo(spec.dtype).max / np.iinfo(pixels.dtype).max
    if channels > spec.channels:
        pixels = (pixels @ LUMA[:, None] * gain).round()
    elif gain != 1:
        pixels = (pixels * np.float32(gain)).round()
    return np.ascontiguousarray(np.broadcast_to(pixels, spec.shape), spec.dtype)


def resize(pixels: Array, height: int, width: int) -> Array:
    """Resample [height, width, channels] pixels of any depth, averaging where they shrink."""
    method = Image.Resampling.BOX if pixels.shape[1] >= 2 * width else Image.Resampling.BICUBIC
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize((width, height), method))
    planes = [Image.fromarray(pixels[..., c]).resize((width, height), method) for c in range(pixels.shape[2])]
    return np.stack([np.asarray(plane) for plane in planes], axis=-1)


def _check_camera(height: int, width: int, spec: FrameSpec) -> None:
    stretch = (width / height) / (spec.width / spec.height)
    if spec.sizes and not spec.sizes.hold(height, width):
        problem = f"is outside the model's sizes, {spec.sizes}"
    elif not spec.sizes and max(stretch, 1 / stretch) > ASPECT_TOLERANCE:
        problem = f"has other proportions than the model's {spec.width}x{spec.height}"
    else:
        return
    raise FrameError(f"a {width}x{height} frame {problem}: use this camera's own model, or crop it as in training")


def _check_size(height: int, width: int) -> None:
    if height * width == 0:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if height * width > MAX_PIXELS:
        raise FrameError(f"a {width}x{height} frame is over the limit of {MAX_PIXELS // 10**6} megapixels")


def _tidy(pixels: Array, bgr: bool = False) -> Array:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise FrameError(f"a frame is [height, width] or [height, width, 1, 3 or 4], not {list(pixels.shape)}")
    _check_size(*pixels.shape[:2])
    pixels = pixels[..., :3]
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        if not np.isfinite([low, high]).all():
            raise FrameError("the frame holds NaN or infinite values")
        if low < 0 or high > 1:
            raise FrameError(f"a float frame runs from 0 to 1, not {low:g} to {high:g}: pass uint8 or uint16")
        pixels = (pixels * np.float32(65535)).round().astype(np.uint16)
    elif pixels.dtype.kind != "u" or pixels.dtype.itemsize > 2:
        raise FrameError(f"a frame is uint8, uint16, or float from 0 to 1, not {pixels.dtype}")
    elif not pixels.dtype.isnative:
        pixels = pixels.astype(np.uint16)
    if bgr and pixels.shape[2] == 3:
        # Several times quicker than copying a reversed view.
        pixels = np.stack([pixels[..., 2], pixels[..., 1], pixels[..., 0]], axis=-1)
    return pixels
