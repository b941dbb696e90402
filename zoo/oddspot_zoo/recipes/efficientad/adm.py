"""The attenuation decomposition module (ADM). It shapes the student in training and is then dropped."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from oddspot.frames import Array
from oddspot_export.pictures import INK, save_png, sheet, visible

LAYERS, WEIGHT = 4, 0.1  # as published
_TILE = 220


class Decomposition(nn.Module):
    """Â = upsample(sum over N layers of absorption * thickness). Its loss is WEIGHT * |Â - A|_1."""

    def __init__(self, channels: int, width: int = 32) -> None:
        super().__init__()

        def branch(kernel: int) -> nn.Sequential:
            first = nn.Conv2d(width, width // 2, kernel, padding="same")
            return nn.Sequential(first, nn.LeakyReLU(0.1), nn.Conv2d(width // 2, LAYERS, kernel, padding="same"))

        self.encoder = nn.Sequential(nn.Conv2d(channels, width, 3, padding="same"), nn.LeakyReLU(0.1))
        self.absorption = branch(3)
        self.thickness = branch(7).append(nn.AvgPool2d(3, 1, 1, count_include_pad=False))

    def forward(self, features: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        """Absorption and thickness, [n, N, rows, columns], and attenuation, [n, 1, *size]."""
        shared = self.encoder(features)
        # Neither can be negative. A softplus or ReLU here dies on frames that are mostly open belt.
        absorption, thickness = self.absorption(shared).abs(), self.thickness(shared).abs()
        total = (absorption * thickness).sum(1, keepdim=True)
        return absorption, thickness, functional.interpolate(total, size, mode="bilinear")


@torch.no_grad()
def save_maps(module: Decomposition, features: Tensor, view: Array, target: Array, path: Path) -> None:
    """A picture of what the module makes of one good view, [3, h, w], whose attenuation is `target`, [1, h, w]."""
    from matplotlib import colormaps  # slow to import

    def tile(values: Array, top: float, name: str) -> tuple[Image.Image, str, tuple[int, int, int]]:
        colours = colormaps["viridis"](values / max(top, 1e-6), bytes=True)[..., :3]
        return visible(colours, _TILE), f"{name}, 0 to {top:.2f}", INK

    absorption, thickness, total = (maps[0].cpu().numpy() for maps in module(features, view.shape[1:]))
    top = float(target.max())
    tiles = [
        (visible((np.clip(view, 0, 1) * 255).astype(np.uint8).transpose(1, 2, 0), _TILE), "A good view", INK),
        tile(target[0], top, "Attenuation"),
        tile(total[0], top, "As learned"),
        tile(np.abs(total - target)[0], top, "Difference"),
    ]
    for name, maps in (("Absorption", absorption), ("Thickness", thickness)):
        tiles += [tile(layer, float(layer.max()), f"{name} {number}") for number, layer in enumerate(maps, 1)]
    save_png(sheet(tiles, LAYERS), path)
