"""Read the true masks of a test folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddspot import FrameError, OddspotError
from oddspot.frames import Array, FrameSpec, conform, decode

SAMPLE = 15  # masks that tell which way round they are painted
MOSTLY = 0.75  # no set of defects usually covers this much of its frames


def defects_are_black(masks: Sequence[Path]) -> bool:
    """Most tools paint the defect white, but some paint all the rest."""
    some = masks[:: 1 + len(masks) // SAMPLE]
    return bool(some) and bool(np.median([_painted(path).mean() for path in some]) > MOSTLY)


def read_mask(path: Path, size: tuple[int, int], black: bool) -> Array:
    """True on the defect, at this height and width."""
    try:
        return np.asarray(
            conform((_painted(path) != black) * np.uint8(255), FrameSpec(*size, 1, "uint8"))[..., 0] > 127
        )
    except FrameError as error:
        raise OddspotError(f"the mask {path} does not fit its image: {error}") from error


def _painted(path: Path) -> Array:
    """Any level but black, except the faint ringing of a JPEG."""
    grey = decode(path).max(2, keepdims=True)
    return np.asarray(grey > (grey.max() // 2 if path.suffix.lower() in (".jpg", ".jpeg") else 0))
