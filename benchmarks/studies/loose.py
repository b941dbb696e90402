"""Five loose parts on a belt, then four or six. The frames are put together from single real parts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import oddspot
from oddspot.archive import parallel_map
from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot_export.preprocess.layout import Layout
from oddspot_export.shots import evenly
from studies.bench import Bench, Run
from studies.tables import Table

HEIGHT, WIDTH, PART = 480, 640, 160  # pixels: the frame, and a part's own picture in it
USUAL, TRAINING_FRAMES, TEST_FRAMES, PARTS = 5, 60, 100, 200
STANDS_OUT, NOISE = 25, 2.0  # levels
LAYOUTS = {"none": Layout(), "tiles of 320": Layout(tile=320)}

type Part = tuple[Array, Array]


def run(bench: Bench) -> list[Table]:
    rows = []
    for product in (bench.data / "suite" / name for name in ("hazelnut", "screw")):
        rng, folder = np.random.default_rng(0), bench.work / "loose" / product.name / "train"
        known, new = (parts_in(product / each) for each in ("train", "test/good"))
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(TRAINING_FRAMES):
            Image.fromarray(scattered(known, USUAL, rng)).save(folder / f"{number:03}.bmp")
        tests = [[scattered(new, USUAL + more, rng) for _ in range(TEST_FRAMES)] for more in (0, -1, 1)]
        models = bench.models(Run(folder, options={"layout": layout}) for layout in LAYOUTS.values())
        for name, model in zip(LAYOUTS, models, strict=True):
            score = oddspot.load(model).score
            rejected = (np.mean([each.is_anomalous for each in parallel_map(score, frames)]) for frames in tests)
            rows.append([product.name, name, *(f"{share:.0%}" for share in rejected)])
    return [Table("loose", ["Parts", "Layout", "Five rejected", "Four", "Six"], rows)]


def parts_in(folder: Path) -> list[Part]:
    """Each picture, shrunk, and where it shows the part."""
    parts = []
    for path in evenly(find_images(folder), PARTS):
        pixels = np.asarray(Image.fromarray(decode(path).squeeze()).convert("RGB").resize((PART, PART)), np.float32)
        pieces, _ = ndimage.label(np.abs(pixels - np.median(pixels[:, 0], 0)).max(2) > STANDS_OUT)
        parts.append((pixels, ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())))
    return parts


def scattered(parts: Sequence[Part], count: int, rng: np.random.Generator) -> Array:
    """They may touch, but not overlap."""
    frame = np.zeros((HEIGHT, WIDTH, 3), np.float32) + np.median(parts[0][0][:, 0], 0)
    taken = np.zeros((HEIGHT, WIDTH), bool)
    while count:
        pixels, inside = parts[int(rng.integers(len(parts)))]
        top, left = rng.integers([HEIGHT - PART, WIDTH - PART]).tolist()
        place = np.s_[top : top + PART, left : left + PART]
        if not (taken[place] & inside).any():
            frame[place][inside] = pixels[inside]
            taken[place] |= inside
            count -= 1
    return np.asarray(
        (frame + NOISE * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)).round().clip(0, 255), np.uint8
    )
