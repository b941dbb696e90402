"""The default recipe: MobileNetV3's features and small heads that are fitted in a second or two, with NumPy alone."""

from dataclasses import dataclass
from typing import ClassVar

from oddspot_zoo.backbones.backbone import MOBILENET_V3
from oddspot_zoo.heads.colours import Colours
from oddspot_zoo.heads.critic import Critic
from oddspot_zoo.heads.levels import Levels
from oddspot_zoo.heads.pooled import Pooled
from oddspot_zoo.heads.quadratic import Quadratic
from oddspot_zoo.heads.residual import Residual
from oddspot_zoo.recipes.composed import Composed, Term
from oddspot_zoo.recipes.features import BLOCKS, SHARP, SMOOTH, SWATCHES
from oddspot_zoo.recipes.interface import Needs


@dataclass(frozen=True)
class Fast(Composed):
    side: int = 176

    name = "fast"
    needs = Needs(folds=5, concurrent=True, augment_to=200, flawed=240, teachable=True)
    backbone = MOBILENET_V3
    terms: ClassVar[tuple[Term, ...]] = (
        Term(Residual, SMOOTH, 0.8),
        Term(Critic, SMOOTH, 0.5),
        Term(Pooled, SMOOTH, 0.5),
        Term(Quadratic, SHARP),
        Term(Colours, SWATCHES, 0.5),
        Term(Levels, BLOCKS, most=100),
    )
