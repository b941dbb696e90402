"""A backbone as data: which weights, how its blocks are stacked, and the name and shape of each layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent
from oddspot_zoo.backbones.weights import MOBILENET_V2_WEIGHTS, Weights

STEM_STRIDE = 2


class Stage(NamedTuple):
    """Inverted residual blocks of one width. The first has the stride."""

    blocks: int
    stride: int
    channels: int


class Layer(NamedTuple):
    """An output that features can be made of. It has one cell for each `stride` pixels of the view."""

    name: str
    channels: int
    stride: int


class Conv(NamedTuple):
    """timm's names for a convolution and its batch normalisation."""

    kernel: str
    norm: str


class Block(NamedTuple):
    expand: Conv
    depthwise: Conv
    project: Conv
    stride: int
    residual: bool
    output: Layer


STEM = Conv("conv_stem", "bn1")  # it takes the place of the first block's expansion
PIXELS = Layer("pixels", 3, 1)  # the view itself, which needs no backbone


@dataclass(frozen=True)
class Backbone:
    weights: Weights
    stages: tuple[Stage, ...]

    def blocks(self) -> Iterator[Block]:
        number, total_stride = 0, STEM_STRIDE
        for place, stage in enumerate(self.stages):
            total_stride *= stage.stride
            kernels = ("conv_pw", "conv_dw", "conv_pwl") if place else ("conv_dw", "conv_pw")
            for index in range(stage.blocks):
                prefix = f"blocks.{place}.{index}"
                convs = [Conv(f"{prefix}.{kernel}", f"{prefix}.bn{n}") for n, kernel in enumerate(kernels, 1)]
                expand, depthwise, project = convs if place else [STEM, *convs]
                output = Layer(f"block_{number}", stage.channels, total_stride)
                yield Block(expand, depthwise, project, 1 if index else stage.stride, index > 0, output)
                number += 1

    def layers(self, *names: str) -> tuple[Layer, ...]:
        """By name: `block_0`, `block_1` and so on."""
        known = {block.output.name: block.output for block in self.blocks()}
        return tuple(known[name] for name in names)

    def load(self, folder: StrPath | None = None, progress: Progress = silent) -> "Trunk":
        return Trunk(self, self.weights.load(folder, progress))


@dataclass(frozen=True, eq=False)
class Trunk:
    """A backbone with its weights in memory."""

    backbone: Backbone
    tensors: dict[str, Array]


# Without its last stage, which no recipe reads.
MOBILENET_V2 = Backbone(
    MOBILENET_V2_WEIGHTS,
    (Stage(1, 1, 16), Stage(2, 2, 24), Stage(3, 2, 32), Stage(4, 2, 64), Stage(3, 1, 96), Stage(3, 2, 160)),
)
