"""Pictures for people: overlays and captioned sheets."""

import io
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oddspot.folders import StrPath
from oddspot.frames import Array, Frame, decode
from oddspot.result import Result
from oddspot_export.files import write_whole

RED, GREEN, INK = (200, 30, 30), (20, 130, 70), (30, 30, 30)
DARK_RED = 130, 0, 0  # shows against the tint
_CAPTION, _GAP = 26, 8
_OPACITY = 110  # of 255: the defect must still show through


def visible(pixels: Array, longest: int | None = None) -> Image.Image:
    """Decoded pixels as RGB, the longer side sized to `longest`. Deep frames are stretched to fill 8 bits."""
    if pixels.dtype != np.uint8:
        low, high = np.quantile(pixels[::4, ::4], [0.001, 0.999])
        pixels = np.clip((pixels - np.float32(low)) * (255 / max(high - low, 1e-6)), 0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if longest:
        width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)
    return image.convert("RGB")


def overlay(frame: Frame, result: Result, longest: int | None = None) -> Image.Image:
    """The frame with its heatmap, from clear through yellow to red, its defects' outlines and its regions."""
    image = visible(decode(frame), longest)
    heat = result.heatmap_at(image.height, image.width)
    # On a severe defect the tint starts higher, or it would cover the whole part.
    top = max(float(heat.max()), 1.5 * result.threshold, 0.05)
    tint = _tint(heat, max(0.7 * result.threshold, 0.45 * top), top)
    image.paste(tint, mask=tint)
    scale = image.width / result.frame_size[1]
    for region in result.regions:
        if region.box:
            outline(image, region.box, scale, RED if region.is_anomalous else GREEN)
    if result.is_anomalous:
        # Drawn round the defect, so that it hides none of it. Shrinking must not lose a speck.
        inside = Image.fromarray(result.mask.astype(np.float32)).resize(image.size, Image.Resampling.BOX)
        image.paste(DARK_RED, mask=Image.fromarray(_rim(np.asarray(inside) > 0, _line_width(image) + 1)))
    return image


def oddest_places(result: Result, side: int) -> Image.Image:
    """A square RGBA tint to stretch over the frame. It goes by this frame's own range, so it shows on a pass too."""
    heat = result.heatmap_at(side, side)
    top = float(heat.max())
    return _tint(heat, (float(np.median(heat)) + top) / 2, top)


def _tint(heat: Array, bottom: float, top: float) -> Image.Image:
    strength = np.clip((heat - bottom) / max(top - bottom, 1e-6), 0, 1)
    bands = np.ones_like(heat) * 255, 230 * (1 - strength), np.zeros_like(heat), _OPACITY * np.sqrt(strength)
    return Image.fromarray(np.stack(bands, -1).astype(np.uint8))


def _rim(inside: Array, width: int) -> Array:
    """The pixels just outside a mask; and just inside it, where it reaches the picture's edge."""
    grown = inside
    for _ in range(width):
        padded = np.pad(grown, 1)
        grown = grown | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
    interior = np.zeros_like(inside)
    interior[width:-width, width:-width] = inside[width:-width, width:-width]
    return np.asarray(grown & ~interior)


def _line_width(image: Image.Image) -> int:
    return max(1, max(image.size) // 250)


def outline(image: Image.Image, box: Sequence[float], scale: float, colour: tuple[int, int, int]) -> None:
    x, y, width, height = (value * scale for value in box)
    corners = x, y, x + max(0, width - 1), y + max(0, height - 1)
    ImageDraw.Draw(image).rectangle(corners, outline=colour, width=_line_width(image))


def sheet(tiles: Sequence[tuple[Image.Image, str, tuple[int, int, int]]], columns: int) -> Image.Image:
    """Pictures in a grid, each over its caption in its colour."""
    font = ImageFont.load_default(15)
    width = _GAP + max(max(image.width, round(font.getlength(caption))) for image, caption, _ in tiles)
    rows = [tiles[first : first + columns] for first in range(0, len(tiles), columns)]
    tops = list(accumulate((_GAP + _CAPTION + max(tile[0].height for tile in row) for row in rows), initial=_GAP))
    page = Image.new("RGB", (len(rows[0]) * width + _GAP, tops[-1]), "white")
    for row, y in zip(rows, tops, strict=False):
        for x, (image, caption, colour) in zip(range(_GAP, page.width, width), row, strict=False):
            page.paste(image, (x, y))
            ImageDraw.Draw(page).text((x, y + image.height + 4), caption, colour, font)
    return page


def encode(image: Image.Image, kind: str = "PNG") -> bytes:
    stream = io.BytesIO()
    image.save(stream, kind, compress_level=2, quality=85)
    return stream.getvalue()


def save_png(image: Image.Image, path: StrPath, tidy: bool = True) -> None:
    write_whole(path, encode(image), tidy)
