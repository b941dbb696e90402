"""Image files to upright pixels, by the one library that reads each format rightly.

Samples keep the counts that the camera wrote, so a file and the same counts as an array are one frame.
"""

import io
import logging
import re
from collections.abc import Callable
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from oddspot.errors import FrameError

type Array = NDArray[Any]

SIGNATURE_BYTES = 16
_MAX_TIFF_PAGES = 16  # a frame and a pyramid of its previews have fewer
_SEVERAL = "it holds several frames, and only the first would be inspected: save one to a file"

# The decoders log their doubts, which Python prints unless a logger has a handler.
for _name in ("imagecodecs", "tifffile"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Opened(NamedTuple):
    """A file of which only the header has been decoded."""

    height: int
    width: int
    read: Callable[[], Array]
    """[height, width] or [height, width, 3 or 4], upright and in the file's own type."""


type Reader = Callable[[BinaryIO], Opened]


def open_image(stream: BinaryIO) -> Opened:
    stream.seek(0)
    reader = reader_for(stream.read(SIGNATURE_BYTES))
    if reader is None:
        raise FrameError("not a PNG, JPEG, BMP, TIFF, WebP or PGM/PPM image")
    stream.seek(0)
    return reader(stream)


def reader_for(start: bytes) -> Reader | None:
    """The reader of a file that starts with these bytes."""
    return next((reader for signature, reader in _READERS if re.match(signature, start, re.DOTALL)), None)


def open_pillow(image: Image.Image) -> Opened:
    """A caller's PIL image. One that is opened but not yet loaded is read as its file would be."""
    stream = getattr(image, "fp", None)
    if stream and getattr(image, "tile", None) and image.format in ("PNG", "JPEG", "BMP", "TIFF", "PPM"):
        return open_image(stream)
    return _of_pillow(image)


class _MustNotEnd(io.BytesIO):
    """Pillow takes an early end for a whole image if the host program has set `LOAD_TRUNCATED_IMAGES`."""

    def read(self, size: int | None = -1) -> bytes:
        if not super().read(1):
            raise FrameError("the file is cut off")
        self.seek(-1, io.SEEK_CUR)
        return super().read(size)


def _open_8_bit(stream: BinaryIO) -> Opened:
    return _of_pillow(Image.open(_MustNotEnd(stream.read()), formats=("JPEG", "BMP", "WEBP")))


def _of_pillow(image: Image.Image) -> Opened:
    def read() -> Array:
        plain = image
        if image.mode not in ("L", "RGB", "F") and not image.mode.startswith("I"):
            plain = image.convert("L" if image.mode in ("1", "LA") else "RGBA")
        return _upright(_unsigned(np.asarray(plain)), image.getexif().get(ExifTags.Base.Orientation))

    if image.format != "MPO" and getattr(image, "is_animated", False):  # an MPO's others are thumbnails
        raise FrameError(_SEVERAL)
    return Opened(image.height, image.width, read)


def _open_png(stream: BinaryIO) -> Opened:
    """Pillow would cut 16-bit colour to 8 bits, so it reads the header alone."""
    import imagecodecs

    header = Image.open(stream, formats=("PNG",))
    orientation = Image.Image.getexif(header).get(ExifTags.Base.Orientation)  # a PNG's own method decodes it all

    def read() -> Array:
        stream.seek(0)
        pixels = imagecodecs.png_decode(stream.read())
        return _upright(pixels[..., 0] if pixels.shape[2:] == (2,) else pixels, orientation)

    return _of_pillow(header)._replace(read=read)


def _open_netpbm(stream: BinaryIO) -> Opened:
    """Pillow would stretch a maximum of 4095 to 65535."""
    import netpbmfile

    file = netpbmfile.NetpbmFile(stream)
    if file.frames > 1:
        raise FrameError(_SEVERAL)

    def read() -> Array:
        pixels = file.asarray()
        return np.asarray(~pixels * np.uint8(255) if pixels.dtype == bool else pixels)  # in a PBM, 1 is black

    return Opened(file.height, file.width, read)


def _open_tiff(stream: BinaryIO) -> Opened:
    import tifffile

    file = tifffile.TiffFile(stream)
    page = _main_page(list(islice(file.pages, _MAX_TIFF_PAGES)))
    if page.samplesperpixel > 4:
        raise FrameError(f"it has {page.samplesperpixel} channels: save it as grey or RGB")

    def read() -> Array:
        # Strips that were never written would be filled with black.
        if not all(page.databytecounts) or max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise FrameError("the file is cut off")
        samples = page.asarray(maxworkers=1, squeeze=False)[:, 0]  # [planes, height, width, interleaved]
        samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        return _upright(_tiff_colours(samples, page), page.tags.valueof("Orientation"))

    return Opened(page.imagelength, page.imagewidth, read)


def _main_page(pages: list[Any]) -> Any:
    """The largest page, provided that the others are only previews of it."""
    if not pages:
        raise FrameError("the file is cut off")
    main = max(pages, key=lambda page: page.imagelength * page.imagewidth)
    others = [page for page in pages if page is not main]
    small = [2 * page.imagewidth <= main.imagewidth and 2 * page.imagelength <= main.imagelength for page in others]
    previews = [is_small or page.is_reduced for page, is_small in zip(others, small, strict=True)]
    if not all(previews) or len(pages) == _MAX_TIFF_PAGES or main.imagedepth > 1:
        raise FrameError(_SEVERAL)
    return main


def _tiff_colours(samples: Array, page: Any) -> Array:
    """Grey or RGB in which 0 is black, as the page's tags describe its samples."""
    kind, top = getattr(page.photometric, "name", page.photometric), 2**page.bitspersample - 1
    if kind == "PALETTE":
        return np.asarray((page.colormap.T >> 8).astype(np.uint8)[samples[..., 0]])
    if samples.dtype.kind == "f":
        top = 1
    elif page.bitspersample < 8:
        samples, top = samples * np.uint8(255 // top), 255
    elif samples.dtype.kind == "i":
        top //= 2
    if kind in ("MINISBLACK", "MINISWHITE") and samples.shape[2] <= 2:  # a second sample is alpha
        return _unsigned(samples[..., 0] if kind == "MINISBLACK" else top - samples[..., 0])
    if kind == "RGB" or (kind == "YCBCR" and page.compression.name in ("JPEG", "OJPEG")):  # decoded to RGB
        return _unsigned(samples)
    if kind == "SEPARATED" and samples.shape[2] == 4:
        return np.asarray(((top - samples[..., :3]) * (1 - samples[..., 3:] / np.float32(top))).round(), samples.dtype)
    raise FrameError(f"its colours are {kind} in {samples.shape[2]} channels: save it as grey or RGB")


def _unsigned(samples: Array) -> Array:
    """Signed and 32-bit integers as the same counts in a type that cameras use."""
    if samples.dtype.kind == "f" or (samples.dtype.kind == "u" and samples.dtype.itemsize <= 2):
        return samples
    low, high = samples.min(), samples.max()
    if low < 0 or high > 65535:
        raise FrameError(f"its {samples.dtype} values run from {low} to {high}, which does not fit 0 to 65535")
    return samples.astype(np.uint8 if samples.dtype.itemsize == 1 else np.uint16)


def _upright(pixels: Array, orientation: int | None) -> Array:
    """By the Orientation tag that EXIF and TIFF share."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


_READERS: tuple[tuple[bytes, Reader], ...] = (
    (rb"\x89PNG\r\n", _open_png),
    (rb"\xff\xd8\xff|BM.{12}[\x0c-\x7c]\0|RIFF.{4}WEBP", _open_8_bit),
    (rb"II[*+]\0|MM\0[*+]", _open_tiff),
    (rb"P[1-6]\s+[#0-9]", _open_netpbm),
)
