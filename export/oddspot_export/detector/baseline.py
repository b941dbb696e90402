"""Record what the camera's picture was like in training, for `oddspot.Watch`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddspot.drift import BLOCK, Baseline, Changes, Glance
from oddspot_export.detector.calibration import Calibration
from oddspot_export.shots import evenly

# Changes that raise no alarm, however steady training was. They are somewhat less than a model tolerates.
SMALL = Changes(brightness=0.08, red=0.03, blue=0.03, focus=0.15, position=0.015)
MAX_BLOCKS = 100
# The limits are this many times as far as all but the rarest blocks of training frames went. An alarm takes several.
ROOM, RARE = 1.25, 0.04
FEW_BLOCKS = 3  # so few frames that there would be fewer blocks are taken in shorter ones, which vary more
HIGH_SCORE = 0.85  # of the held-out scores: a steady line's median stays far under it


def baseline(glances: Sequence[Glance], calibration: Calibration) -> dict[str, Any]:
    """From good frames in their order, since a lot or a spell of other light moves neighbours together."""
    usual, length = Glance.mean(glances), max(1, min(BLOCK, len(glances) // FEW_BLOCKS))
    starts = evenly(range(len(glances) - length + 1), MAX_BLOCKS)
    seen = np.array([Changes.between(usual, Glance.mean(glances[start : start + length])) for start in starts])
    low, high = ROOM * np.quantile(seen, [RARE, 1 - RARE], 0)
    low, high = np.minimum(low, np.negative(SMALL)), np.maximum(high, SMALL)
    limits = (Changes(*each.round(4).tolist()) for each in (low, high))
    high_score = float(calibration.score(np.quantile(calibration.held_out, HIGH_SCORE)))
    return Baseline(usual, *limits).to_json() | {"high_score": round(high_score, 4)}
