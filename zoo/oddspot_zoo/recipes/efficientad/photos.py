"""Natural photos, from which a teacher is distilled and on which a student is penalised."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oddspot.frames import Array, FrameSpec, conform, decode, resize
from oddspot_zoo.recipes.efficientad.model import normalise

SIDE = 192  # of a photo as it is held, and of a crop
SMALLEST_CROP = 0.5  # of a photo's side
GREY_SHARE = 0.2  # of the crops, since many industrial cameras are grey


def load_photos(paths: Sequence[Path]) -> Tensor:
    """[n, 3, SIDE, SIDE] bytes, each stretched to the square."""
    return torch.from_numpy(np.stack([_squared(decode(path)).transpose(2, 0, 1) for path in paths]))


def _squared(pixels: Array) -> Array:
    return conform(resize(pixels, SIDE, SIDE), FrameSpec(SIDE, SIDE, 3, "uint8"))


def random_crops(photos: Tensor) -> Tensor:
    """A normalised square from each: turned, perhaps mirrored, and with its colours in any order."""
    zoom, angle, mirror, grey, down, across = torch.rand(6, len(photos), device=photos.device)
    zoom, angle = SMALLEST_CROP + (1 - SMALLEST_CROP) * zoom, 2 * math.pi * angle
    cos, sin, flip = zoom * angle.cos(), zoom * angle.sin(), torch.where(mirror < 0.5, -1, 1)
    rows = cos * flip, -sin, (2 * across - 1) * (1 - zoom), sin * flip, cos, (2 * down - 1) * (1 - zoom)
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(photos.shape), align_corners=False)
    order = torch.rand(len(photos), 3, 1, 1, device=photos.device).argsort(1)
    crops = functional.grid_sample(photos.take_along_dim(order, 1) / 255, grid, "bicubic", "reflection", False)
    crops = torch.where(grey.view(-1, 1, 1, 1) < GREY_SHARE, crops.mean(1, keepdim=True), crops)
    return normalise(crops.clip(0, 1)).contiguous(memory_format=torch.channels_last)
