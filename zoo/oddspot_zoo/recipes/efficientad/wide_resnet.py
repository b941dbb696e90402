"""The network that a teacher learns to imitate."""

import torch
from torch import Tensor
from torch.nn import functional

from oddspot.frames import Array
from oddspot_zoo.backbones.weights import folded

BLOCKS = {"layer1": 3, "layer2": 4, "layer3": 6}


class WideResNet:
    """WRN-50-2's layers 2 and 3 on one grid, each cell averaged with its neighbours."""

    def __init__(self, weights: dict[str, Array], device: torch.device) -> None:
        names = [key.removesuffix(".weight") for key, value in weights.items() if value.ndim == 4]
        norms = [name.replace("conv", "bn").replace("downsample.0", "downsample.1") for name in names]
        self.convs = {
            name: [torch.from_numpy(part).to(device) for part in folded(weights, name, norm)]
            for name, norm in zip(names, norms, strict=True)
        }

    def __call__(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self._conv(x, "conv1", 2).relu_(), 3, 2, 1)
        layers: list[Tensor] = []
        for layer, blocks in BLOCKS.items():
            for block in range(blocks):
                name, stride = f"{layer}.{block}", 2 if layers and block == 0 else 1
                y = self._conv(self._conv(x, f"{name}.conv1").relu_(), f"{name}.conv2", stride).relu_()
                shortcut = x if block else self._conv(x, f"{name}.downsample.0", stride)
                x = (self._conv(y, f"{name}.conv3") + shortcut).relu_()
            layers.append(x)
        fine, coarse = (functional.avg_pool2d(y, 3, 1, 1, count_include_pad=False) for y in layers[1:])
        return torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)

    def _conv(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        kernel, bias = self.convs[name]
        return functional.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)
