"""EfficientAD's three networks, and the map that they give together."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_zoo.recipes.efficientad.pdn import SIZES, STRIDE, pdn

LOW_QUANTILE, HIGH_QUANTILE, AT_HIGH = 0.9, 0.995, 0.1  # as published: each map is scaled to 0 and 0.1 at these
SMOOTH = 3  # cells: the published map is smoothed by its upsampling to the image
LATENT, DROPOUT = 64, 0.2  # as published
PUBLISHED_WIDTH, CPU_WIDTH = 64, 32  # of the autoencoder


class Autoencoder(nn.Module):
    """Squeezes the whole view into 64 numbers and draws the teacher's features from them.

    At the published 256 pixels: five strided convolutions and an 8x8 one, then six rounds of upsampling.
    """

    def __init__(self, view: tuple[int, int], channels: int, width: int) -> None:
        super().__init__()
        widths = [3, width // 2, width // 2, width, width, width]
        encoder: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            encoder += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.ReLU(inplace=True)]
        self.encoder = nn.Sequential(*encoder, nn.Conv2d(width, LATENT, (view[0] // 32, view[1] // 32)))
        self.cells = view[0] // STRIDE, view[1] // STRIDE
        # Each 4x4 convolution adds a row and a column. The published last round, at twice the size, costs most.
        shares = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2) if width == PUBLISHED_WIDTH else (1 / 16, 1 / 8, 1 / 4, 1 / 2)
        self.sizes = [tuple(max(2, round(side * share) - 1) for side in self.cells) for share in shares]
        self.rounds = nn.ModuleList(nn.Conv2d(width if n else LATENT, width, 4, padding=2) for n in range(len(shares)))
        self.head = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True), nn.Conv2d(width, channels, 3, padding=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        for size, conv in zip(self.sizes, self.rounds, strict=True):
            x = functional.dropout(
                conv(functional.interpolate(x, size, mode="bilinear")).relu(), DROPOUT, self.training
            )
        return self.head(functional.interpolate(x, self.cells, mode="bilinear"))  # type: ignore[no-any-return]


def normalise(views: Tensor) -> Tensor:
    return (views - views.new_tensor(IMAGENET_MEAN)) / views.new_tensor(IMAGENET_STD)


class Networks(nn.Module):
    """map = (scaled |T - S1|^2 + scaled |A - S2|^2) / 2, for teacher T, the student's halves S1, S2 and autoencoder A.

    `quantiles` holds each term's low and high quantile over good views.
    """

    mean: Tensor
    spread: Tensor
    quantiles: Tensor

    def __init__(self, teacher: nn.Module, size: str, view: tuple[int, int]) -> None:
        super().__init__()
        self.channels = SIZES[size][1]
        self.teacher, self.student = teacher, pdn(size, 2)
        self.autoencoder = Autoencoder(view, self.channels, CPU_WIDTH if size == "cpu" else PUBLISHED_WIDTH)
        self.register_buffer("mean", torch.zeros(1, self.channels, 1, 1))
        self.register_buffer("spread", torch.ones(1, self.channels, 1, 1))
        self.register_buffer("quantiles", torch.tensor([[0.0, 0.0], [1.0, 1.0]]))

    def target(self, x: Tensor) -> Tensor:
        return (self.teacher(x) - self.mean) / self.spread  # type: ignore[no-any-return]

    def errors(self, x: Tensor) -> Tensor:
        """[n, 2, rows, columns]: the local and the global error for normalised views."""
        student = self.student(x)
        pairs = (self.target(x), student[:, : self.channels]), (self.autoencoder(x), student[:, self.channels :])
        errors = torch.cat([(a - b).square().mean(1, keepdim=True) for a, b in pairs], 1)
        return functional.avg_pool2d(errors, SMOOTH, 1, SMOOTH // 2, count_include_pad=False)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        low, high = self.quantiles[:, None, :, None, None]
        cells = (AT_HIGH * (self.errors(normalise(views)) - low) / (high - low)).mean(1, keepdim=True)
        # The score is the maximum. Like a logarithm, this tames its long tail, but it also takes negative values.
        cells = torch.asinh(cells / AT_HIGH)
        return cells.flatten(1).amax(1), cells
