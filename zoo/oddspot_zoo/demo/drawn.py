"""Products that oddspot draws itself, for the demo, the zoo and the tests. No camera took these."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from oddspot.folders import StrPath
from oddspot.frames import Array, resize
from oddspot_export.pictures import save_png


class Product(NamedTuple):
    draw: Callable[[np.random.Generator, str], tuple[Array, Array]]
    """Pixels and the defect's mask, for "good" or one of `defects`."""
    defects: tuple[str, ...]


def pill(rng: np.random.Generator, defect: str = "good", side: int = 192) -> tuple[Array, Array]:
    """A scored round tablet on a dark belt, which shifts, turns a little and is unevenly lit."""
    x, y = _placed(rng, side, side, shift=0.04, turn=0.12)
    radius = np.hypot(x, y)
    body = _soft(0.72 - radius, 0.012)
    shade = 0.9 - 0.22 * _soft(radius - 0.63, 0.06) - 0.05 * (x + y) - 0.2 * np.exp(-((y / 0.03) ** 2))
    colour = (shade + 0.012 * _grain(rng, x.shape, 48))[..., None] * [0.98, 0.93, 0.84]
    angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(0.15, 0.5)
    dx, dy = x - np.cos(angle) * reach, y - np.sin(angle) * reach
    flaw = np.zeros_like(x)
    if defect == "chip":
        bite = np.hypot(x - 0.74 * np.cos(angle), y - 0.74 * np.sin(angle)) + 0.02 * _grain(rng, x.shape, 24)
        flaw = _soft(rng.uniform(0.13, 0.22) - bite, 0.015) * body
        body -= flaw
    elif defect == "crack":
        slant = rng.uniform(0, np.pi)
        across = dx * np.sin(slant) - dy * np.cos(slant) + 0.02 * _grain(rng, x.shape, 14)
        flaw = np.exp(-((across / 0.014) ** 2)) * _soft(0.33 - np.hypot(dx, dy), 0.06) * body
        colour *= 1 - 0.5 * flaw[..., None]
    elif defect == "speck":
        flaw = _soft(rng.uniform(0.025, 0.045) - np.hypot(dx, dy), 0.01)
        colour *= 1 - 0.8 * flaw[..., None]
    elif defect == "stain":
        flaw = _soft(rng.uniform(0.09, 0.16) - np.hypot(dx, dy) + 0.02 * _grain(rng, x.shape, 12), 0.05) * body
        colour *= 1 - flaw[..., None] * [0.08, 0.25, 0.5]
    belt = (0.16 + 0.01 * _grain(rng, x.shape, 64))[..., None] * [0.9, 1.0, 1.15]
    picture = (belt + (colour - belt) * body[..., None]) * rng.uniform(0.95, 1.05)
    return _exposed(rng, picture, 0.006), flaw > 0.3


def bar(rng: np.random.Generator, defect: str = "good") -> tuple[Array, Array]:
    """A radiograph of a filled, ribbed chocolate bar, by the Beer-Lambert law."""
    x, y = _placed(rng, 96, 160, shift=0.04, turn=0.03)
    body = _soft(1.35 - np.abs(x), 0.05) * _soft(0.68 - np.abs(y), 0.05)
    filling = _soft(1.15 - np.abs(x), 0.1) * _soft(0.45 - np.abs(y), 0.1) * (1 + 0.12 * _grain(rng, x.shape, 20))
    attenuation = body * (0.55 + 0.1 * np.cos(x * 9.3)) + 0.3 * filling
    dx, dy = x - rng.uniform(-1.05, 1.05), y - rng.uniform(-0.42, 0.42)
    flaw = np.zeros_like(x)
    if defect == "stone":
        flaw = _soft(rng.uniform(0.06, 0.1) - np.hypot(dx, dy) + 0.015 * _grain(rng, x.shape, 24), 0.04)
    elif defect == "wire":
        slant = rng.uniform(0, np.pi)
        flaw = np.exp(-(((dx * np.sin(slant) - dy * np.cos(slant)) / 0.02) ** 2)) * (np.hypot(dx, dy) < 0.2)
    elif defect == "void":
        flaw = -0.7 * _soft(rng.uniform(0.11, 0.17) - np.hypot(dx, dy), 0.05)
    return _exposed(rng, 0.92 * np.exp(-attenuation - 0.5 * flaw)[..., None], 0.008), np.abs(flaw) > 0.25


PRODUCTS: Mapping[str, Product] = {
    "pill": Product(pill, ("chip", "crack", "speck", "stain")),
    "bar": Product(bar, ("stone", "void", "wire")),
}


def draw_product(name: str, folder: StrPath, train: int = 100, good: int = 20, each: int = 5, seed: int = 0) -> None:
    """Write `train/good`, `test/good`, `test/<defect>` and `ground_truth` under `folder`."""
    product, rng = PRODUCTS[name], np.random.default_rng(seed)
    groups = [("train", "good", train), ("test", "good", good), *(("test", kind, each) for kind in product.defects)]
    for part, kind, count in groups:
        for number in range(count):
            pixels, mask = product.draw(rng, kind)
            save_png(Image.fromarray(pixels.squeeze()), Path(folder, part, kind, f"{number:03}.png"))
            if kind != "good":
                save_png(Image.fromarray(mask), Path(folder, "ground_truth", kind, f"{number:03}_mask.png"))


def _placed(rng: np.random.Generator, height: int, width: int, shift: float, turn: float) -> tuple[Array, Array]:
    """Each pixel's position on the part, in half frame heights."""
    y, x = (np.indices((height, width)) - np.reshape([height / 2, width / 2], (2, 1, 1))) * 2 / height
    x, y, angle = x + rng.uniform(-shift, shift), y + rng.uniform(-shift, shift), rng.uniform(-turn, turn)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _soft(inside: Array, width: float) -> Array:
    return np.asarray(np.clip(0.5 + inside / (2 * width), 0, 1))


def _grain(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> Array:
    return resize(rng.standard_normal((cells, cells, 1), np.float32), *shape)[..., 0]


def _exposed(rng: np.random.Generator, picture: Array, noise: float) -> Array:
    noisy = picture + noise * rng.standard_normal(picture.shape, np.float32)
    return np.asarray(np.clip(noisy, 0, 1) * 255, np.uint8)
