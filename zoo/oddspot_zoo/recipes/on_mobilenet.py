"""What the recipes built on MobileNetV2 share."""

from functools import cached_property

from oddspot.frames import Array
from oddspot_zoo.backbones import MOBILENET_V2
from oddspot_zoo.recipes import Job, check_side


class OnMobileNet:
    origin = f"features from {MOBILENET_V2.repository}"
    licence = f"backbone: {MOBILENET_V2.licence}"

    def __init__(self, job: Job, side: int) -> None:
        self.job, self.side = job, check_side(side)

    @cached_property
    def weights(self) -> dict[str, Array]:
        """Fetched on first use, so that a preview downloads nothing."""
        return MOBILENET_V2.weights(self.job.backbones, self.job.progress)
