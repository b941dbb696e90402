"""`fast`'s heads at two scales: a larger view for small defects, and that view halved for those of shape."""

from dataclasses import dataclass

from oddspot_zoo.backbones.backbone import MOBILENET_V3
from oddspot_zoo.backbones.features import Feature
from oddspot_zoo.heads.colours import Colours
from oddspot_zoo.heads.critic import Critic
from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.pooled import Pooled
from oddspot_zoo.heads.quadratic import Quadratic
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.composed import Composed, Term
from oddspot_zoo.recipes.features import BLOCKS, SHARP, SMOOTH, SWATCHES
from oddspot_zoo.recipes.interface import Needs

HALVED = MOBILENET_V3.layers("block_5", "block_9", "block_11", shrink=2)
FAR_SHARP = Feature("far_sharp", HALVED, stride=32)
FAR_SMOOTH = Feature("far_smooth", HALVED, stride=32, smoothed=True)


@dataclass(frozen=True)
class Fine(Composed):
    side: int = 320

    name = "fine"
    needs = Needs(folds=5, concurrent=True, augment_to=200, flawed=240, teachable=True)
    backbone = MOBILENET_V3
    terms = (
        Term(Residual, FAR_SMOOTH),
        Term(Quadratic, FAR_SHARP),
        Term(Residual, SMOOTH),
        Term(Critic, SMOOTH),
        Term(Pooled, SMOOTH),
        Term(Quadratic, SHARP, 1.5),
        Term(Colours, SWATCHES),
        Term(Levels, BLOCKS, most=100),
    )
