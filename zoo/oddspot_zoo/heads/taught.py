"""The way in which a few real defects differ from good parts. It needs no masks: the other heads say where to look.

With x a view's features as [channels, cells], M their mean on good views, and P averaging cells over patches:

    u = W (x - M) P h, at unit length     for each defect; W whitens, and h weighs the patches by their heat
    v = W' (mean of the u)
    distance = max over patches of v (x - M) P, standardised on good views

One mean direction for each size of patch finds more new defects than a direction for each defect does.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oddspot.frames import Array
from oddspot_zoo.heads.algebra import MIN_VARIANCE, WHITENED_CELLS, as_cells, patches_of
from oddspot_zoo.heads.interface import Oddness

FOCUS = 3.0  # h is a softmax of the heat, in its spreads times this: a defect's warmest few cells count
RIDGE, FEW_RIDGE = 0.02, 0.2  # added to the channels' correlations: always, and with as few patches as channels
MIN_SPREAD = 0.1  # of good views' distances, in which whitened noise has 1


class Shown(NamedTuple):
    """The oddest view of each defective frame."""

    features: Array
    heat: Array
    """[views, cells]"""


@dataclass(frozen=True)
class Taught:
    direction: Array
    """v, as one row."""
    patches: Array | None
    """P; None for single cells."""
    offsets: Array
    left_out: Array
    """Each shown defect's distance, had only the others been shown."""
    spread = 0.5

    @classmethod
    def fit(cls, good: Array, shown: Shown, patch: float) -> Self:
        """`patch` is a patch's side as a share of the view's, or 0 for single cells."""
        patches = patches_of(good.shape[2:], patch) if patch else None
        x, bad, heat = (_pooled(each, patches) for each in (as_cells(good), as_cells(shown.features), shown.heat))
        mean = x.mean(0)
        whiten = _whitener(x, mean)
        bad = whiten @ (bad - mean)
        own = _unit(np.einsum("vcp,vp->vc", bad, _focused(heat)))

        # The first direction is that of all the defects, and each further one lacks one.
        directions = _unit(own.sum(0) - np.vstack([np.zeros(own.shape[1], np.float32), own]))
        raw = directions @ whiten
        peaks = (raw @ x - raw @ mean).max(2)
        centres, spreads = peaks.mean(0), np.maximum(peaks.std(0), MIN_SPREAD)
        left_out = (np.einsum("vc,vcp->vp", directions[1:], bad).max(1) - centres[1:]) / spreads[1:]
        return cls(raw[:1] / spreads[0], patches, (raw[:1] @ mean + centres[0]) / spreads[0], left_out)

    def measure(self, features: Array) -> Oddness:
        return Oddness((_pooled(self.direction @ as_cells(features), self.patches) - self.offsets).max((1, 2)))


def _pooled(cells: Array, patches: Array | None) -> Array:
    return cells if patches is None else cells @ patches


def _whitener(x: Array, mean: Array) -> Array:
    views, channels, patches = x.shape
    flat = (x[:: 1 + views * patches // WHITENED_CELLS] - mean).swapaxes(0, 1).reshape(channels, -1)
    covariance = (flat @ flat.T).astype(float) / flat.shape[1]
    spreads = np.sqrt(np.diag(covariance) + MIN_VARIANCE)
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    ridge = RIDGE + FEW_RIDGE * channels / flat.shape[1]
    return np.asarray((axes / np.sqrt(variances + ridge)).T / spreads, np.float32)


def _focused(heat: Array) -> Array:
    return np.asarray(np.exp(FOCUS * (heat - heat.max(1, keepdims=True)) / (heat.std(1, keepdims=True) + 1e-6)))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6))
