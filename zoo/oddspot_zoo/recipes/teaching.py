"""What real defects add to a recipe of heads: terms of their own, and new weights for all."""

import math
from collections.abc import Callable

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.backbones.features import Feature, Features
from oddspot_zoo.heads.taught import Shown, Taught
from oddspot_zoo.recipes.features import SHARP, SMOOTH
from oddspot_zoo.recipes.interface import Samples

# A feature, and the side of its patches as a share of the view's: from a speck to a whole part that looks wrong.
TAUGHT = (SHARP, 0.0), (SMOOTH, 0.0), (SMOOTH, 0.5), (SMOOTH, 8.0)
BATCH = 32  # views whose heat is taken at once
# Limits on a defect's distance, in spreads: one that is caught anyway must not decide the weights.
LEAST, MOST = -1.0, 4.0
INDEPENDENCE = 0.2  # the terms' correlations are shrunk by this share
PRIOR_DEFECTS = 12.0  # the recipe's own weights count as much as so many defects, each that many spreads out


def teach(samples: Samples, heat_of: Callable[[Features], Array]) -> tuple[Features, list[tuple[Feature, Taught]]]:
    """The oddest view of each defective frame, and the heads that those teach. `heat_of` gives [views, cells]."""
    oddest = [frame.take([_warmest(frame, heat_of)]) for frame in samples.defective or ()]
    views = Features.join([samples.good.choices[0][0].take([]), *oddest])
    heat = heat_of(views) if oddest else np.empty((0, math.prod(views[SHARP].shape[2:])), np.float32)
    return views, [(each, Taught.fit(samples.good[each], Shown(views[each], heat), patch)) for each, patch in TAUGHT]


def weights_for(prior: Array, good: Array, defects: Array) -> Array:
    """Fisher's discriminant, held toward the `prior`: so kinds of defect that were not shown are still caught.

    `good` and `defects` are [terms, views], in each term's spreads from its centre.
    """
    likeness = good @ good.T / good.shape[1]
    sizes = np.sqrt(np.diag(likeness)) + 1e-6
    correlations = (1 - INDEPENDENCE) * likeness / np.outer(sizes, sizes) + INDEPENDENCE * np.eye(len(good))
    evidence = np.maximum(np.linalg.solve(correlations, defects.clip(LEAST, MOST).sum(1)), 0)
    return np.asarray(evidence + PRIOR_DEFECTS * prior)


def _warmest(frame: Features, heat_of: Callable[[Features], Array]) -> int:
    if len(frame) == 1:
        return 0
    peaks = [heat_of(frame.take(slice(first, first + BATCH))).max(1) for first in range(0, len(frame), BATCH)]
    return int(np.concatenate(peaks).argmax())
