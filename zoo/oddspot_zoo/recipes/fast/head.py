"""The head: what is left of each cell once the whole picture's usual variation is explained.

With x a view's features as [channels, cells]:

    y = W x - M                          whitened channels, less each cell's mean
    r = y - B' B y                       less the leading principal components of whole maps (pose, lighting)
    e = mean over channels of (V r)^2    V whitens held-out residuals, then favours what drawn blemishes change
    distance = std(max over cells of z(log e)) + 0.3 std(log mean e)

z standardises each cell by its own held-out history, and std each term over held-out frames.
"""

from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_export.calibration import Scale
from oddspot_export.graph import Graph
from oddspot_zoo.holdout import runs

COMPONENTS = 32
# Pose shows in the strongest channels. Leaving the rest out of the PCA costs no accuracy and half of its time.
LEADING = 96
INNER_FOLDS = 5
MEAN_WEIGHT = 0.3
EDGE_WEIGHT = 0.6
PRIOR_FRAMES = 5
FLOOR = 0.2  # added to e, which is about 1 on good frames: a speck of dust on a still background is no defect
BLEMISH_SHARE = 0.15  # of the cells, those that the blemishes change most
BLEMISH_STRENGTH = 0.3
DIRECTIONS = 144  # the others weigh almost nothing


@dataclass(frozen=True)
class Head:
    whiten: Array
    mean: Array
    basis: Array
    rewhiten: Array
    cell_gain: Array
    cell_offset: Array
    mean_gain: float
    spread: float
    """Of the distances of the frames that it was fitted on."""

    @classmethod
    def fit(cls, x: Array, groups: Array, changes: Array, grid: tuple[int, int]) -> "Head":
        """From [n, channels, cells] features, and what drawn blemishes added to some of them."""
        count = len(x)
        whiten = whitener(x - x.mean((0, 2), keepdims=True))
        y = whiten @ x
        mean = y.mean(0)
        y -= mean
        lead = y[:, :LEADING].reshape(count, -1).copy()
        gram = (lead @ lead.T).astype(float)

        # Residuals of frames in the PCA are far smaller than new frames', so all that follows uses held-out ones.
        frames = np.unique(groups, return_inverse=True)[1]
        fold = runs(frames, INNER_FOLDS)
        explained = np.zeros((count, count), np.float32)
        for held in (fold == number for number in np.unique(fold)):
            explained[np.ix_(held, ~held)] = _explain(gram, held)
            y[held, LEADING:] += y[held, LEADING:].sum(0) / (~held).sum()  # about the others' mean
        y[:, :LEADING] = (lead - explained @ lead).reshape(count, LEADING, -1)

        rewhiten = whitener(y)
        rewhiten = _emphasis(rewhiten @ whiten @ changes) @ rewhiten
        energies = energy(rewhiten @ y)
        logs = np.log(energies)
        spread = np.maximum(logs.std(0), 0.1)
        # A spread from few frames is noisy, so it leans on the other cells'.
        trust = np.float32((frames.max() + 1) / (frames.max() + 1 + PRIOR_FRAMES))
        spread = (trust * spread + (1 - trust) * spread.mean()) / edge_weights(grid).ravel()
        peaks, levels = ((logs - logs.mean(0)) / spread).max(1), np.log(energies.mean(1))
        gain = 1 / (spread * max(float(peaks.std()), 0.2))
        mean_gain = MEAN_WEIGHT / max(float(levels.std()), 0.02)
        basis = _components(gram).T.astype(np.float32) @ lead
        # Centred, so that distances from different fits can be compared.
        offset = -logs.mean(0) * gain
        scale = Scale.fit((logs * gain + offset).max(1) + mean_gain * levels)
        return cls(whiten, mean, basis, rewhiten, gain, offset - scale.centre, mean_gain, scale.spread)

    def measure(self, x: Array) -> tuple[Array, Array]:
        """[n] distances, and log e as [n, cells]."""
        y = self.whiten @ x - self.mean
        y[:, :LEADING] -= (y[:, :LEADING].reshape(len(x), -1) @ self.basis.T @ self.basis).reshape(len(x), LEADING, -1)
        energies = energy(self.rewhiten @ y)
        logs = np.log(energies)
        return (logs * self.cell_gain + self.cell_offset).max(1) + self.mean_gain * np.log(energies.mean(1)), logs

    def apply(self, graph: Graph, features: str) -> tuple[str, str]:
        """`measure` for one view, as graph nodes. The PCA's step is merged into the products on either side."""
        x = graph.Reshape(features, self.mean.shape)
        lead = graph.Sub(graph.MatMul(self.whiten[:LEADING], x), self.mean[:LEADING])
        usual = graph.MatMul(graph.MatMul(graph.Reshape(lead, [1, -1]), self.basis.T), self.basis)
        both = graph.Concat(x, graph.Reshape(usual, [LEADING, -1]), axis=0)
        mix = np.concatenate([self.rewhiten @ self.whiten, -self.rewhiten[:, :LEADING]], 1)
        energies = energy_nodes(graph, graph.Sub(graph.MatMul(mix, both), self.rewhiten @ self.mean))
        logs = graph.Log(energies)
        peak = graph.ReduceMax(graph.Add(graph.Mul(logs, self.cell_gain), self.cell_offset))
        return graph.Add(peak, graph.Mul(graph.Log(graph.ReduceMean(energies)), self.mean_gain)), logs


def edge_weights(grid: tuple[int, int]) -> Array:
    """The outermost cells see padding, which the whitening does not suit, so they magnify harmless changes."""
    weights = np.full(grid, EDGE_WEIGHT, np.float32)
    weights[1:-1, 1:-1] = 1
    return weights


def energy(residuals: Array) -> Array:
    return np.asarray(np.einsum("ncp,ncp->np", residuals, residuals) + np.float32(FLOOR))


def energy_nodes(graph: Graph, residual: str) -> str:
    return graph.Add(graph.ReduceSum(graph.Mul(residual, residual), [0], keepdims=0), FLOOR)


def whitener(x: Array) -> Array:
    """The matrix that gives [n, channels, cells] unit covariance, strongest direction first."""
    cells = x.transpose(1, 0, 2).reshape(x.shape[1], -1)
    variances, axes = np.linalg.eigh((cells @ cells.T).astype(float) / cells.shape[1])
    # The absolute floor serves identical images, which have no variance to go by.
    return np.ascontiguousarray((axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-4)).T[::-1], np.float32)


def _emphasis(changes: Array) -> Array:
    """Weighs each direction by s / (1 + s), where s is the blemishes' variance along it.

    That is the likelihood ratio of a Gaussian defect in white noise: directions where defects do not show add
    only noise to the distance.
    """
    cells = changes.transpose(0, 2, 1).reshape(-1, changes.shape[1])
    sizes = np.square(cells).mean(1)
    marked = sizes >= np.quantile(sizes, 1 - BLEMISH_SHARE)
    cells = cells[marked] / np.sqrt(sizes[marked, None] + 0.3)  # or a few gross blemishes would decide
    variances, axes = np.linalg.eigh((cells.T @ cells).astype(float) + 1e-3 * np.eye(cells.shape[1]))
    strengths = BLEMISH_STRENGTH * np.maximum(variances[-DIRECTIONS:], 0) / variances.mean()
    weights = strengths / (1 + strengths)
    return np.ascontiguousarray((axes[:, -DIRECTIONS:] * np.sqrt(weights / weights.sum())).T, np.float32)


def _components(gram: Array) -> Array:
    """[n, k]: how to mix centred samples into orthonormal principal components, given their Gram matrix."""
    variances, axes = np.linalg.eigh(gram)
    variances, axes = variances[-COMPONENTS:], axes[:, -COMPONENTS:]
    real = variances > max(1e-4 * variances[-1], 1e-2)  # the rest is rounding
    return np.asarray(axes * real / np.sqrt(np.where(real, variances, 1)))


def _explain(gram: Array, held: Array) -> Array:
    """[held, others]: each held sample's reconstruction, by the others' mean and PCA, as a mix of those others."""
    others, across = gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)]
    centre = np.eye(len(others)) - 1 / len(others)
    mix = centre @ _components(centre @ others @ centre)
    return np.asarray((across - others.mean(0)) @ mix @ mix.T + 1 / len(others))
