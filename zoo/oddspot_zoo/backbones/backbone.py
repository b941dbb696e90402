"""A backbone as data: which weights, how its blocks are stacked, and the name and shape of each layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from oddspot.folders import StrPath
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent
from oddspot_zoo.backbones.weights import MOBILENET_V2_WEIGHTS, MOBILENET_V3_WEIGHTS, Weights

STEM_STRIDE = 2

type Activation = Literal["relu", "relu6", "hard swish"]


class Stage(NamedTuple):
    """Inverted residual blocks of one width. The first has the stride."""

    blocks: int
    stride: int
    channels: int
    activation: Activation = "relu6"
    gated: bool = False
    """Whether its blocks have squeeze and excitation."""


class Layer(NamedTuple):
    """An output that features can be made of. It has one cell for each `stride` pixels of the view."""

    name: str
    channels: int
    stride: int
    shrink: int = 1
    """How many times smaller the view is made before the backbone sees it."""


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
    activation: Activation
    gate: str | None
    """timm's name for its squeeze and excitation."""


STEM = Conv("conv_stem", "bn1")  # it takes the place of the first block's expansion
PIXELS = Layer("pixels", 3, 1)  # the view itself, which needs no backbone


@dataclass(frozen=True)
class Backbone:
    weights: Weights
    stem_channels: int
    stem_activation: Activation
    stages: tuple[Stage, ...]

    def blocks(self) -> Iterator[Block]:
        number, total_stride, channels = 0, STEM_STRIDE, self.stem_channels
        for place, stage in enumerate(self.stages):
            total_stride *= stage.stride
            kernels = ("conv_pw", "conv_dw", "conv_pwl") if place else ("conv_dw", "conv_pw")
            for index in range(stage.blocks):
                prefix = f"blocks.{place}.{index}"
                convs = [Conv(f"{prefix}.{kernel}", f"{prefix}.bn{n}") for n, kernel in enumerate(kernels, 1)]
                expand, depthwise, project = convs if place else [STEM, *convs]
                stride = 1 if index else stage.stride
                residual = stride == 1 and channels == stage.channels
                output = Layer(f"block_{number}", stage.channels, total_stride)
                gate = f"{prefix}.se" if stage.gated else None
                yield Block(expand, depthwise, project, stride, residual, output, stage.activation, gate)
                number, channels = number + 1, stage.channels

    def layers(self, *names: str, shrink: int = 1) -> tuple[Layer, ...]:
        """By name: `block_0`, `block_1` and so on. With `shrink`, those of a pass over the view made smaller."""
        known = {block.output.name: block.output for block in self.blocks()}
        return tuple(known[name]._replace(stride=known[name].stride * shrink, shrink=shrink) for name in names)

    def load(self, folder: StrPath | None = None, progress: Progress = silent) -> Trunk:
        return Trunk(self, self.weights.load(folder, progress))


@dataclass(frozen=True, eq=False)
class Trunk:
    """A backbone with its weights in memory."""

    backbone: Backbone
    tensors: dict[str, Array]


# Without its last stage, which no recipe reads.
MOBILENET_V2 = Backbone(
    MOBILENET_V2_WEIGHTS,
    32,
    "relu6",
    (Stage(1, 1, 16), Stage(2, 2, 24), Stage(3, 2, 32), Stage(4, 2, 64), Stage(3, 1, 96), Stage(3, 2, 160)),
)
MOBILENET_V3 = Backbone(
    MOBILENET_V3_WEIGHTS,
    16,
    "hard swish",
    (
        Stage(1, 1, 16, "relu"),
        Stage(2, 2, 24, "relu"),
        Stage(3, 2, 40, "relu", gated=True),
        Stage(4, 2, 80, "hard swish"),
        Stage(2, 1, 112, "hard swish", gated=True),
        Stage(3, 2, 160, "hard swish", gated=True),
    ),
)
