"""The mask: reading it, and noticing when its colours are the wrong way round."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddspot.errors import FrameError
from oddspot.folders import StrPath
from oddspot.frames import Array, FrameSpec, conform, decode, resize
from oddspot_export.errors import LayoutError
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.silhouette import silhouette_size, silhouettes

MIN_PART = 0.04  # of the frame. Less may be a date stamp on a plain product, which is what masks are for
HIDDEN = 0.75  # a mask that hides more of the part than this, and leaves the background, is the wrong way round


def read_mask(path: StrPath, spec: FrameSpec) -> Array:
    """True for each pixel of the frame that is to be ignored."""
    try:
        grey = conform(decode(path), replace(spec, channels=1, dtype="uint16"))[..., 0]
    except FrameError as error:
        raise LayoutError(f"the mask is unusable: {error}") from error
    ignored = grey > grey.max() // 2  # labelling tools save 0 and 1 as often as 0 and 255
    if ignored.all() or not ignored.any():
        raise LayoutError(f"the mask {path} is all one colour: paint what to ignore white, the rest black")
    return np.asarray(ignored)


def check_mask(ignored: Array, frames: Sequence[Array], plan: Plan, layout: Layout) -> None:
    """Refuse a mask that leaves only background. `plan` is that of `frames` with no mask."""
    if layout.regions or layout.ring:  # these say themselves where the part is
        return
    parts = silhouettes(frames, plan)[0].mean(0)
    hidden = resize(ignored[..., None].astype(np.float32), *silhouette_size(plan)).ravel().clip(0, 1)
    hides_part = parts @ hidden > HIDDEN * parts.sum()
    hides_background = (1 - parts) @ hidden > HIDDEN * (1 - parts).sum()
    if parts.mean() > MIN_PART and hides_part and not hides_background:
        raise LayoutError(
            f"the mask {layout.mask} hides the part, so only background is left: white is ignored and black is "
            "inspected, so swap its colours. To inspect only what lies beside the part, name it as a region"
        )
