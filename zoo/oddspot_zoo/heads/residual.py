"""What is left of each cell once the whole picture's usual variation is explained.

With x a view's features as [channels, cells]:

    y = W x - M                          whitened channels, less each cell's mean
    r = y - B' B y                       less the leading principal components of whole maps (pose, lighting)
    e = mean over channels of (V r)^2    V whitens held-out residuals, then favours what drawn flaws change
    distance = std(max over cells of z(log e)) + 0.3 std(log mean e)

z standardises each cell by its own held-out history, and std each term over held-out frames.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddspot.frames import Array
from oddspot_export.detector.calibration import Scale
from oddspot_zoo.heads.algebra import as_cells, energy, folds_of, most_changed, toward_flaws, whitener
from oddspot_zoo.heads.interface import Evidence, Oddness

COMPONENTS = 32  # enough for pose and lighting; more would start to explain defects too
LEADING = 32  # pose shows in the strongest channels: leaving the rest out of the PCA saves most of its time at no cost
RELATIVE_ROUNDING, ABSOLUTE_ROUNDING = 1e-4, 1e-2  # a component with less variance is no real one
INNER_FOLDS = 5  # each PCA knows four fifths of the parts, so it explains nearly as much as the last one

FLAWED_VIEWS = 64  # enough to find the directions in which flaws show

MEAN_WEIGHT = 0.3  # a faint defect over the whole part has no peak, but the mean must not drown the peaks of others
EDGE_WEIGHT = 0.6  # the outermost cells see padding, which the whitening does not suit, so they magnify small changes
PRIOR_PARTS = 5  # a cell's spread from few parts is noisy, so the other cells' counts as this many more
# Floors for spreads, which near-identical frames would bring to nothing.
MIN_CELL_SPREAD, MIN_PEAK_SPREAD, MIN_MEAN_SPREAD = 0.1, 0.2, 0.02


@dataclass(frozen=True)
class Standardiser:
    """From [views, cells] energies to distances."""

    cell_gain: Array
    cell_offset: Array
    mean_gain: float

    @classmethod
    def fit(cls, energies: Array, parts: int, weights: Array) -> Self:
        logs, trust = np.log(energies), np.float32(parts / (parts + PRIOR_PARTS))
        own = np.maximum(logs.std(0), MIN_CELL_SPREAD)
        cell_spread = (trust * own + (1 - trust) * own.mean()) / weights
        peaks = ((logs - logs.mean(0)) / cell_spread).max(1)
        gain = 1 / (cell_spread * max(float(peaks.std()), MIN_PEAK_SPREAD))
        mean_gain = MEAN_WEIGHT / max(float(np.log(energies.mean(1)).std()), MIN_MEAN_SPREAD)
        return cls(gain, -logs.mean(0) * gain, mean_gain)

    def __call__(self, energies: Array) -> Array:
        peaks: Array = (np.log(energies) * self.cell_gain + self.cell_offset).max(1)
        distances: Array = peaks + self.mean_gain * np.log(energies.mean(1))
        return distances


@dataclass(frozen=True)
class Residual:
    whiten: Array
    """W"""
    mean: Array
    """M"""
    basis: Array
    """B, over the leading channels."""
    emphasis: Array
    """V"""
    standardise: Standardiser
    spread: float

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        x = as_cells(evidence.good)
        whiten = whitener(x)
        y = whiten @ x
        mean = y.mean(0)
        y -= mean
        basis, residuals = _fit_components(y, evidence.parts)

        rewhiten = whitener(residuals)
        some = slice(None, None, -(-len(evidence.flawed) // FLAWED_VIEWS))
        changes = rewhiten @ whiten @ as_cells(evidence.flawed[some] - evidence.unflawed[some])
        emphasis = toward_flaws(most_changed(changes)) @ rewhiten
        energies = energy(emphasis @ residuals)

        weights = _edge_weights(evidence.good.shape[2:]).ravel()
        standardise = Standardiser.fit(energies, len(np.unique(evidence.parts)), weights)
        # Centred, so that distances from different fits can be compared.
        centre, spread = Scale.fit(standardise(energies))
        centred = replace(standardise, cell_offset=standardise.cell_offset - centre)
        return cls(whiten, mean, basis, emphasis, centred, spread)

    def measure(self, features: Array) -> Oddness:
        x, (views, _, *grid) = as_cells(features), features.shape
        leading = self.whiten[:LEADING] @ x - self.mean[:LEADING]
        usual = (leading.reshape(views, -1) @ self.basis.T @ self.basis).reshape(*leading.shape)
        # V r = V W x - V usual - V M, as one product.
        both = np.concatenate([self.emphasis @ self.whiten, -self.emphasis[:, :LEADING]], 1)
        energies = energy(both @ np.concatenate([x, usual], 1) - self.emphasis @ self.mean)
        cells = np.log(energies).reshape(views, 1, *grid) * _edge_weights(tuple(grid))
        return Oddness(self.standardise(energies), cells)


def _fit_components(y: Array, parts: Array) -> tuple[Array, Array]:
    """B; and in the place of `y`, each view's residual from a PCA of other parts.

    Residuals of the frames in a PCA are far smaller than new frames', so all that follows must use held-out ones.
    """
    views, fold = len(y), folds_of(parts, INNER_FOLDS)
    leading = y[:, :LEADING].reshape(views, -1).copy()
    gram = (leading @ leading.T).astype(float)
    mixes = np.zeros((views, views), np.float32)
    for held in (fold == number for number in np.unique(fold)):
        mixes[np.ix_(held, ~held)] = _reconstruction(gram, held)
        to_others_mean = np.tensordot(held.astype(np.float32), y, 1) / np.float32((~held).sum())
        for view in np.flatnonzero(held):  # in place: a copy of them would take longer than all the rest
            y[view] += to_others_mean
    y[:, :LEADING] = (leading - mixes @ leading).reshape(views, -1, y.shape[2])
    return _components(gram).T.astype(np.float32) @ leading, y


def _components(gram: Array) -> Array:
    """[n, k]: how to mix centred samples into orthonormal principal components, given their Gram matrix."""
    variances, axes = np.linalg.eigh(gram)
    variances, axes = variances[-COMPONENTS:], axes[:, -COMPONENTS:]
    real = variances > max(RELATIVE_ROUNDING * variances[-1], ABSOLUTE_ROUNDING)
    return np.asarray(axes * real / np.sqrt(np.where(real, variances, 1)))


def _reconstruction(gram: Array, held: Array) -> Array:
    """[held, others]: each held sample as the others' mean and PCA give it, written as a mix of those others."""
    others, across = gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)]
    centre = np.eye(len(others)) - 1 / len(others)
    mix = centre @ _components(centre @ others @ centre)
    return np.asarray((across - others.mean(0)) @ mix @ mix.T + 1 / len(others))


def _edge_weights(grid: tuple[int, ...]) -> Array:
    weights = np.full(grid, EDGE_WEIGHT, np.float32)
    weights[1:-1, 1:-1] = 1
    return weights
