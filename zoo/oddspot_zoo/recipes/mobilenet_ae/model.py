"""The Keras model: MobileNetV2 to `block_15_add`, a min-max scaler and the autoencoder."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from oddspot.frames import Array
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_zoo.backbones.backbone import STEM, STEM_STRIDE, Trunk
from oddspot_zoo.backbones.features import recentre
from oddspot_zoo.backbones.mobilenet import CEILING, convolutions

WIDTHS = (128, 64, 64, 64, 256)  # as published
DROPOUT = 0.1  # the paper gives no rate
FLOOR = 1e-4  # under the logarithm, for frames that are reconstructed exactly


def mobilenet(view: Any, trunk: Trunk) -> Any:
    """Channels-last features of an RGB view, [n, 3, h, w] from 0 to 1, with Keras' own names for the blocks.

    Built here, because `keras.applications` pads strided convolutions on one side and timm's weights need both.
    """

    def conv(x: Any, kernel: Array, bias: Array, stride: int = 1, linear: bool = False) -> Any:
        side, padding = kernel.shape[-1], "same" if stride == 1 else "valid"
        x = x if stride == 1 else layers.ZeroPadding2D(1)(x)
        if kernel.shape[1] == 1:
            layer = layers.DepthwiseConv2D(side, stride, padding, depthwise_initializer="zeros")
        else:
            layer = layers.Conv2D(len(kernel), side, stride, padding, kernel_initializer="zeros")
        x = layer(x)
        layer.set_weights([kernel.transpose((2, 3, 0, 1) if kernel.shape[1] == 1 else (2, 3, 1, 0)), bias])
        return x if linear else layers.ReLU(CEILING)(x)

    x = layers.Normalization(1, IMAGENET_MEAN.ravel().tolist(), (IMAGENET_STD.ravel() ** 2).tolist())(view)
    x = layers.Permute((2, 3, 1))(x)
    for block in trunk.backbone.blocks():
        expand, depthwise, project = convolutions(block, trunk)
        y = conv(x, *expand, stride=STEM_STRIDE if block.expand == STEM else 1)
        y = conv(conv(y, *depthwise, stride=block.stride), *project, linear=True)
        x = layers.Add(name=f"{block.output.name}_add")([x, y]) if block.residual else y
    return x


def autoencoder(features: int) -> Any:
    stack = [keras.Input((features,)), layers.Dropout(DROPOUT)]
    for width in WIDTHS:
        stack += [layers.Dense(width, activation="relu"), layers.BatchNormalization()]
    return keras.Sequential([*stack, layers.Dense(features)], name="autoencoder")


def detector(size: tuple[int, int], trunk: Trunk, low: Array, span: Array, coder: Any) -> Any:
    """From a view to the logarithm of the reconstruction's MSE: over all features, and at each cell."""
    view = keras.Input((3, *size), name="view")
    features = mobilenet(view, trunk)
    _, rows, columns, channels = features.shape
    scaled = layers.Normalization(-1, low.tolist(), (span**2).tolist(), name="min_max")(layers.Flatten()(features))
    squares = ops.square(coder(scaled) - scaled)
    errors = ops.mean(ops.reshape(squares, (-1, rows * columns, channels)), -1) + FLOOR
    spread = layers.Dense(4 * rows * columns, use_bias=False, name="recentre")
    cells = layers.Reshape((1, 2 * rows, 2 * columns), name="map")(spread(ops.log(errors)))
    spread.set_weights([np.kron(recentre(rows), recentre(columns)).T])
    return keras.Model(view, [ops.log(ops.mean(errors, -1)), cells])
