"""The default recipe: MobileNetV2 features and heads that are fitted in closed form, with NumPy alone."""

from dataclasses import dataclass

from oddspot_zoo.backbones.backbone import MOBILENET_V2, PIXELS
from oddspot_zoo.backbones.features import Feature
from oddspot_zoo.heads.gaussian import Gaussian
from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.composed import Composed, Term
from oddspot_zoo.recipes.interface import Needs

COARSE = Feature("coarse", MOBILENET_V2.layers("block_5", "block_9", "block_10"), stride=16, smoothed=True)
FINE = Feature("fine", MOBILENET_V2.layers("block_5"), stride=8, smoothed=True)
BLOCKS = Feature("blocks", (PIXELS,), stride=4)


@dataclass(frozen=True)
class Fast(Composed):
    side: int = 160

    name = "fast"
    needs = Needs(folds=5, concurrent=True, augment_to=200, blemishes=96)
    backbone = MOBILENET_V2
    terms = Term(Residual, COARSE), Term(Levels, BLOCKS, most=100), Term(Gaussian, FINE, most=100)
