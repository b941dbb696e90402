"""A trunk's inverted residual blocks as ONNX nodes."""

from collections.abc import Collection

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_zoo.backbones.backbone import STEM, STEM_STRIDE, Activation, Block, Trunk
from oddspot_zoo.backbones.weights import folded

CEILING = 6  # of ReLU6, of which the hard sigmoid is made
LANES = 8  # the engines work on this many channels at once, so dropping fewer saves nothing
# Bounds on a block's input, and the change in its output that is as good as none.
MAX_PIXEL, MAX_ACTIVATION, NEGLIGIBLE = 3, 1000, 1e-5


def layer_nodes(graph: Graph, view: str, trunk: Trunk, wanted: Collection[str]) -> dict[str, str]:
    """The tensors of the layers with the `wanted` names, for an RGB view from 0 to 1. Deeper blocks are not built."""
    # The mean cannot be folded in like the deviation: the padding must stay at the mean colour.
    x, outputs = graph.Sub(view, IMAGENET_MEAN), {}
    for block in trunk.backbone.blocks():
        (kernel, bias), depthwise, project = convolutions(block, trunk)
        if block.expand == STEM:
            y = _conv(graph, x, kernel / IMAGENET_STD, bias, STEM_STRIDE)
            x = y = _activated(graph, y, trunk.backbone.stem_activation)
        else:
            y = _activated(graph, _conv(graph, x, kernel, bias), block.activation)
        y = _activated(graph, _conv(graph, y, *depthwise, block.stride), block.activation)
        if block.gate:
            y = graph.Mul(y, _gate(graph, y, trunk, block.gate))
        y = _conv(graph, y, *project)
        x = graph.Add(x, y) if block.residual else y
        if block.output.name in wanted:
            outputs[block.output.name] = x
        if len(outputs) == len(wanted):
            break
    return outputs


def _conv(graph: Graph, x: str, kernel: Array, bias: Array, stride: int = 1) -> str:
    group, pad = len(kernel) if kernel.shape[1] == 1 else 1, kernel.shape[-1] // 2
    return graph.Conv(x, kernel, bias, strides=[stride] * 2, pads=[pad] * 4, group=group)


def _activated(graph: Graph, x: str, activation: Activation) -> str:
    if activation == "relu6":
        return graph.Clip(x, np.float32(0), np.float32(CEILING))
    return graph.Relu(x) if activation == "relu" else graph.HardSwish(x)


def _gate(graph: Graph, x: str, trunk: Trunk, name: str) -> str:
    """Squeeze and excitation: a weight for each channel, from the means of all."""

    def step(y: str, conv: str) -> str:
        return _conv(graph, y, trunk.tensors[f"{name}.{conv}.weight"], trunk.tensors[f"{name}.{conv}.bias"])

    hidden = graph.Relu(step(graph.GlobalAveragePool(x), "conv_reduce"))
    return graph.HardSigmoid(step(hidden, "conv_expand"), alpha=1 / CEILING, beta=0.5)


def convolutions(block: Block, trunk: Trunk) -> tuple[tuple[Array, Array], ...]:
    """Kernel and bias of a block's three convolutions.

    Hidden channels that no input can move are dropped: a quarter of the first block's, in MobileNetV2's weights.
    """
    convs = tuple(folded(trunk.tensors, *conv) for conv in (block.expand, block.depthwise, block.project))
    if block.activation != "relu6":
        return convs
    (expand, shift), (depthwise, bias), (project, offset) = convs
    reach = MAX_PIXEL if block.expand == STEM else MAX_ACTIVATION
    highest = np.maximum(shift + reach * np.abs(expand).sum((1, 2, 3)), 0)
    effect = highest * np.abs(depthwise).sum((1, 2, 3)) * np.abs(project).sum((0, 2, 3))
    dead = np.flatnonzero(effect < NEGLIGIBLE)
    dead = dead[: len(dead) // LANES * LANES]
    keep = np.delete(np.arange(len(expand)), dead)
    offset = offset + project[:, dead, 0, 0] @ np.clip(bias[dead], 0, CEILING)  # what they always give
    return (expand[keep], shift[keep]), (depthwise[keep], bias[keep]), (project[:, keep], offset)
