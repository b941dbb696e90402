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
_CAPTION, _GAP = 26, 8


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
    """The frame with its heatmap, from clear through yellow to red, and the boxes of its defects and regions."""
    image = visible(decode(frame), longest)
    heat = result.heatmap_at(image.height, image.width)
    # On a severe defect the tint starts higher, or it would cover the whole part.
    top = max(float(heat.max()), 1.5 * result.threshold, 0.05)
    bottom = max(0.7 * result.threshold, 0.45 * top)
    strength = np.clip((heat - bottom) / (top - bottom), 0, 1)
    green = Image.fromarray((230 * (1 - strength)).astype(np.uint8))
    tint = Image.merge("RGB", [Image.new("L", image.size, 255), green, Image.new("L", image.size, 0)])
    image.paste(tint, mask=Image.fromarray((150 * np.sqrt(strength)).astype(np.uint8)))
    scale = image.width / result.frame_size[1]
    for region in result.regions:
        if region.box:
            outline(image, region.box, scale, RED if region.is_anomalous else GREEN)
    for defect in result.defects:
        outline(image, (defect.x, defect.y, defect.width, defect.height), scale, RED)
    return image


def outline(image: Image.Image, box: Sequence[float], scale: float, colour: tuple[int, int, int]) -> None:
    x, y, width, height = (value * scale for value in box)
    corners = x, y, x + max(0, width - 1), y + max(0, height - 1)
    ImageDraw.Draw(image).rectangle(corners, outline=colour, width=max(1, max(image.size) // 250))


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
