"""MobileNetV2 from timm's weights: its layers as data, and as ONNX nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph import Graph
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_zoo.backbones import folded

_STAGES = ((1, 1), (2, 2), (3, 2), (4, 2), (3, 1), (3, 2))  # blocks, and the first one's stride


class Block(NamedTuple):
    """timm's names for each convolution of an inverted residual block and its batch normalisation."""

    expand: tuple[str, str] | None
    depthwise: tuple[str, str]
    project: tuple[str, str]
    stride: int
    residual: bool


Layers = tuple[tuple[Array, Array], ...]

LANES = 8  # the engines work on this many channels at once, so dropping fewer saves nothing
STEM = ("conv_stem", "bn1")


def blocks() -> Iterator[Block]:
    """Blocks 0 to 15."""
    for stage, (count, stride) in enumerate(_STAGES):
        for index in range(count):
            convs = ("conv_pw", "conv_dw", "conv_pwl") if stage else ("conv_dw", "conv_pw")
            name = f"blocks.{stage}.{index}"
            *expand, depthwise, project = [(f"{name}.{conv}", f"{name}.bn{n}") for n, conv in enumerate(convs, 1)]
            yield Block(expand[0] if expand else None, depthwise, project, 1 if index else stride, index > 0)


def trunk(graph: Graph, view: str, weights: dict[str, Array], last: int) -> list[str]:
    """The outputs of blocks 0 to `last` for an RGB view from 0 to 1."""

    def conv(x: str, kernel: Array, bias: Array, stride: int = 1, linear: bool = False) -> str:
        group, pad = len(kernel) if kernel.shape[1] == 1 else 1, kernel.shape[-1] // 2
        x = graph.Conv(x, kernel, bias, strides=[stride] * 2, pads=[pad] * 4, group=group)
        return x if linear else graph.Clip(x, np.float32(0), np.float32(6))

    # The mean cannot be folded in like the deviation: the padding must stay at the mean colour.
    x, outputs = graph.Sub(view, IMAGENET_MEAN), []
    for block in list(blocks())[: last + 1]:
        (kernel, bias), depthwise, project = layers_of(block, weights)
        y = conv(x, kernel, bias) if block.expand else conv(x, kernel / IMAGENET_STD, bias, 2)
        y = conv(conv(y, *depthwise, block.stride), *project, linear=True)
        outputs.append(x := graph.Add(x, y) if block.residual else y)
    return outputs


def layers_of(block: Block, weights: dict[str, Array]) -> Layers:
    """Kernel and bias of a block's three convolutions, the stem being the first block's first.

    Hidden channels that no input can move are dropped: a quarter of the first block's, in these weights.
    """
    names = block.expand or STEM, block.depthwise, block.project
    (expand, shift), (depthwise, bias), (project, offset) = (folded(weights, *pair) for pair in names)
    reach = 1000 if block.expand else 3  # over any input; a normalised pixel is under 3
    highest = np.maximum(shift + reach * np.abs(expand).sum((1, 2, 3)), 0)
    dead = np.flatnonzero(highest * np.abs(depthwise).sum((1, 2, 3)) * np.abs(project).sum((0, 2, 3)) < 1e-5)
    dead = dead[: len(dead) // LANES * LANES]
    keep = np.delete(np.arange(len(expand)), dead)
    offset = offset + project[:, dead, 0, 0] @ np.clip(bias[dead], 0, 6)
    return (expand[keep], shift[keep]), (depthwise[keep], bias[keep]), (project[:, keep], offset)


def recentre(cells: int, zoom: int = 2) -> Array:
    """[cells * zoom, cells]: interpolates one axis of a map onto a grid that covers the view evenly.

    With evenly padded stride-2 convolutions, a cell responds most near its first quarter, not its middle.
    """
    positions = np.clip((np.arange(cells * zoom) + 0.5) / zoom - 0.25, 0, cells - 1)
    return np.asarray(np.clip(1 - np.abs(positions[:, None] - np.arange(cells)), 0, 1), np.float32)
