"""What frames the camera gives, judged by the training frames."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from oddspot.frames import ASPECT_TOLERANCE, MAX_PIXELS, Array, FrameSpec, Sizes
from oddspot_export.errors import TrainingError
from oddspot_export.preprocess.layout import MIN_SIDE
from oddspot_export.shots import Shot, evenly

MEASURED = 2000  # frames whose size is read, which takes no decoding
# Proportions that vary come in many sizes and fill their range. A second camera leaves one wide gap in it.
MIN_SIZES, MAX_GAP = 5, 0.7
USUAL, STRAY = 0.9, 2.0  # a side this many times past that quantile, or under its opposite, is another camera's
MARGIN = 1.5  # how far a later frame may go past those of training, on a side that varies


def frame_size(shots: Sequence[Shot]) -> tuple[int, int, Sizes | None]:
    """The model's height and width: the commonest, or a large one where proportions vary. Then also the sizes taken."""
    sides = np.array([shot.size() for shot in evenly(shots, MEASURED)])
    small, large = np.quantile(sides, [1 - USUAL, USUAL], 0, method="nearest")
    usual = sides[((sides >= small / STRAY) & (sides <= large * STRAY)).all(1)]
    if _vary(usual) and math.prod(large) <= MAX_PIXELS:
        least, most = usual.min(0), usual.max(0)
        margin = np.where(most > ASPECT_TOLERANCE * least, MARGIN, ASPECT_TOLERANCE)
        (height, width), sizes = large.tolist(), Sizes(*np.ceil([*least / margin, *most * margin]).astype(int).tolist())
    else:
        (height, width), sizes = Counter(map(tuple, sides.tolist())).most_common(1)[0][0], None
    if min(height, width) < MIN_SIDE:
        raise TrainingError(f"{width}x{height} frames are too small: each side needs {MIN_SIDE} pixels")
    return height, width, sizes


def _vary(sides: Array) -> bool:
    proportions = np.unique(np.log(sides[:, 1] / sides[:, 0]))
    if len(proportions) < MIN_SIZES:
        return False
    span = np.ptp(proportions)
    return bool(span > math.log(ASPECT_TOLERANCE) and np.diff(proportions).max() < MAX_GAP * span)


def colour_and_depth(specs: Sequence[FrameSpec], shots: Sequence[Shot]) -> tuple[int, str]:
    """Channels and type, given those of each shot: in colour if any is."""
    depths = {spec.dtype: shot for spec, shot in zip(specs, shots, strict=True)}
    if len(depths) > 1:
        raise TrainingError(
            f"{depths['uint8']} is 8-bit and {depths['uint16']} is 16-bit: train on one camera's frames"
        )
    return max(spec.channels for spec in specs), next(iter(depths))
