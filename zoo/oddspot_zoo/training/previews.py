"""Show where a layout looks, and what the network will see, before any training."""

import math
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot.metadata import Box
from oddspot_export.dataset import all_images, good_images
from oddspot_export.files import check_not_input, check_output
from oddspot_export.pictures import INK, save_png, sheet, visible
from oddspot_export.preprocess.cutter import Cutter
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Placement, Plan
from oddspot_export.preprocess.survey import survey
from oddspot_export.shots import evenly
from oddspot_zoo.recipes.table import recipe_named

SIDE = 800  # pixels of each half of the picture
MAX_SHOWN = 36  # views: more would be too small to judge
_WINDOW, _REGION, _MASK = (0, 190, 255), (255, 200, 0), (255, 0, 255)


def preview(
    frames: StrPath, output: StrPath, layout: Layout | None = None, recipe: str = "fast", **options: Any
) -> Plan:
    """Write a PNG of a frame with its regions, beside its views. `frames` is one image or the training folder."""
    output, layout = check_output(output, ".png"), layout or Layout()
    shots = good_images(frames).shots if Path(frames).is_dir() else all_images(frames)
    check_not_input(output, [frames, layout.mask])
    plan = survey(shots, layout, recipe_named(recipe, options).view_size)
    pixels = shots[0].pixels(plan.frame)
    cut = Cutter(plan)(pixels)
    names = {window: segment.name for segment in plan.segments for window in segment.windows}
    shown = evenly(range(len(plan.windows)), MAX_SHOWN)
    # As many to a row as the frame has, where that fits.
    across = sum(plan.windows[index].y == plan.windows[0].y for index in shown)
    columns = across if 1 < across <= 8 else max(1, round(math.sqrt(len(shown) * plan.view[0] / plan.view[1])))
    longest = min(SIDE // 2, SIDE * max(plan.view) // (columns * plan.view[1]))
    every = list(chain(*cut.stacks))
    views = [(np.clip(every[index], 0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0) for index in shown]
    tiles = [(visible(view, longest), names.get(index, ""), INK) for index, view in zip(shown, views, strict=True)]
    seen = f"The network sees {plan.views}"
    if len(shown) < len(plan.windows):
        seen += f" ({len(shown)} shown)"
    pair = [(_marked(pixels, plan, cut.placement), f"The frame: {plan.frame}", INK), (sheet(tiles, columns), seen, INK)]
    save_png(sheet(pair, 1 if plan.frame.width > 1.5 * plan.frame.height else 2), output)
    return plan


def _marked(pixels: Array, plan: Plan, placement: Placement | None) -> Image.Image:
    image = visible(pixels, SIDE)
    scale = image.width / plan.frame.width
    if plan.ignored is not None:
        image.paste(_MASK, mask=Image.fromarray(plan.ignored * np.uint8(130)).resize(image.size))
    draw = ImageDraw.Draw(image)
    for window in plan.windows:
        draw.polygon(_edge(window, plan, placement, scale), outline=_WINDOW, width=1 if plan.segments else 2)
    for name, box, _ in plan.segments:
        points = _edge(box, plan, placement, scale)
        draw.polygon(points, outline=_REGION, width=2)
        # Inside the region, a little way from its first corner.
        x, y = 0.9 * np.array(points[8]) + 0.1 * np.array(points[-9])
        draw.text((x, y), name, _REGION, ImageFont.load_default(15), "lm", stroke_width=2, stroke_fill=INK)
    return image


def _edge(box: Box, plan: Plan, placement: Placement | None, scale: float) -> list[tuple[float, float]]:
    """The outline of a box on the canvas, in the picture's pixels."""
    across = box.x + np.linspace(0, box.width, 90)
    points = np.stack([np.append(across, across[::-1]), np.repeat([box.y, box.y + box.height], len(across))], 1)
    return [(x, y) for x, y in (plan.in_frame(points, placement) * scale).tolist()]
