"""The features that `fast`, `fine` and screening share."""

from oddspot_zoo.backbones.backbone import MOBILENET_V3, PIXELS
from oddspot_zoo.backbones.features import Feature

MIDDLE = MOBILENET_V3.layers("block_5", "block_9", "block_10")  # later blocks cost far more than they add
SHARP = Feature("sharp", MIDDLE, stride=16)
SMOOTH = Feature("smooth", MIDDLE, stride=16, smoothed=True)
BLOCKS = Feature("blocks", (PIXELS,), stride=4)
SWATCHES = Feature("swatches", (PIXELS,), stride=8)
