"""A trunk's inverted residual blocks as ONNX nodes."""

from collections.abc import Collection

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_zoo.backbones.backbone import STEM, STEM_STRIDE, Block, Layer, Trunk
from oddspot_zoo.backbones.weights import folded

CEILING = 6  # of ReLU6
LANES = 8  # the engines work on this many channels at once, so dropping fewer saves nothing
# Bounds on a block's input, and the change in its output that is as good as none.
MAX_PIXEL, MAX_ACTIVATION, NEGLIGIBLE = 3, 1000, 1e-5


def layer_nodes(graph: Graph, view: str, trunk: Trunk, wanted: Collection[Layer]) -> dict[Layer, str]:
    """The tensors of the `wanted` layers for an RGB view from 0 to 1. Deeper blocks are not built."""

    def conv(x: str, kernel: Array, bias: Array, stride: int = 1, linear: bool = False) -> str:
        group, pad = len(kernel) if kernel.shape[1] == 1 else 1, kernel.shape[-1] // 2
        x = graph.Conv(x, kernel, bias, strides=[stride] * 2, pads=[pad] * 4, group=group)
        return x if linear else graph.Clip(x, np.float32(0), np.float32(CEILING))

    # The mean cannot be folded in like the deviation: the padding must stay at the mean colour.
    x, outputs = graph.Sub(view, IMAGENET_MEAN), {}
    for block in trunk.backbone.blocks():
        (kernel, bias), depthwise, project = convolutions(block, trunk)
        y = conv(x, kernel / IMAGENET_STD, bias, STEM_STRIDE) if block.expand == STEM else conv(x, kernel, bias)
        y = conv(conv(y, *depthwise, block.stride), *project, linear=True)
        x = graph.Add(x, y) if block.residual else y
        if block.output in wanted:
            outputs[block.output] = x
        if len(outputs) == len(wanted):
            break
    return outputs


def convolutions(block: Block, trunk: Trunk) -> tuple[tuple[Array, Array], ...]:
    """Kernel and bias of a block's three convolutions.

    Hidden channels that no input can move are dropped: a quarter of the first block's, in MobileNetV2's weights.
    """
    convs = block.expand, block.depthwise, block.project
    (expand, shift), (depthwise, bias), (project, offset) = (folded(trunk.tensors, *conv) for conv in convs)
    reach = MAX_PIXEL if block.expand == STEM else MAX_ACTIVATION
    highest = np.maximum(shift + reach * np.abs(expand).sum((1, 2, 3)), 0)
    effect = highest * np.abs(depthwise).sum((1, 2, 3)) * np.abs(project).sum((0, 2, 3))
    dead = np.flatnonzero(effect < NEGLIGIBLE)
    dead = dead[: len(dead) // LANES * LANES]
    keep = np.delete(np.arange(len(expand)), dead)
    offset = offset + project[:, dead, 0, 0] @ np.clip(bias[dead], 0, CEILING)  # what they always give
    return (expand[keep], shift[keep]), (depthwise[keep], bias[keep]), (project[:, keep], offset)
