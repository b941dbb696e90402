"""The head: what is left of each cell once the whole picture's usual variation is explained.

With x a view's features as [channels, cells]:

    y = W x - M                      whitened channels, less each cell's mean
    r = y - B' B y                   less the leading principal components of whole maps (pose, lighting)
    e = mean over channels of (V r)^2    V whitens the residuals of held-out frames
    distance = std(max over cells of z(log e)) + std(log mean e) / 2

z standardises each cell by its own held-out history, and std each term over held-out frames.
"""

from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph import Graph
from oddspot_zoo.mobilenet import recentre

COMPONENTS = 32
# Pose shows in the strongest channels. Leaving the rest out of the PCA costs no accuracy and most of its time.
LEADING = 64
INNER_FOLDS = 5
MEAN_WEIGHT = 0.5
PRIOR_FRAMES = 5
FLOOR = 0.02  # added to e, which is about 1 on good frames: keeps the logarithm calm on frames seen in training


@dataclass(frozen=True)
class Head:
    whiten: Array
    mean: Array
    basis: Array
    rewhiten: Array
    cell_gain: Array
    cell_offset: Array
    mean_gain: float
    grid: tuple[int, int]

    @classmethod
    def fit(cls, features: Array, groups: Array) -> "Head":
        """From [n, channels, rows, columns] features."""
        count, channels, rows, columns = features.shape
        x = features.reshape(count, channels, -1)
        whiten = _whitener(x - x.mean((0, 2), keepdims=True))
        y = whiten @ x
        mean = y.mean(0)
        y -= mean
        lead = y[:, :LEADING].reshape(count, -1).copy()
        gram = (lead @ lead.T).astype(float)

        # Residuals of frames in the PCA are far smaller than new frames', so all that follows uses held-out ones.
        fold = np.unique(groups, return_inverse=True)[1]
        fold = fold * INNER_FOLDS // (fold.max() + 1)
        explained = np.zeros((count, count), np.float32)
        for held in (fold == number for number in np.unique(fold)):
            explained[np.ix_(held, ~held)] = _explain(gram, held)
            y[held, LEADING:] += y[held, LEADING:].sum(0) / (~held).sum()  # about the others' mean
        y[:, :LEADING] = (lead - explained @ lead).reshape(count, LEADING, -1)

        rewhiten = _whitener(y) / np.float32(np.sqrt(channels))
        energy = _energy(rewhiten @ y)
        logs = np.log(energy)
        spread = np.maximum(logs.std(0), 0.1)
        # A spread from few frames is noisy, so it leans on the other cells'.
        trust = np.float32(len(np.unique(groups)) / (len(np.unique(groups)) + PRIOR_FRAMES))
        spread = trust * spread + (1 - trust) * spread.mean()
        peaks, levels = ((logs - logs.mean(0)) / spread).max(1), np.log(energy.mean(1))
        gain = 1 / (spread * max(float(peaks.std()), 0.2))
        mean_gain = MEAN_WEIGHT / max(float(levels.std()), 0.02)
        basis = _components(gram).T.astype(np.float32) @ lead
        # Centred, so that distances from different fits can be compared.
        offset = -logs.mean(0) * gain
        offset -= np.median((logs * gain + offset).max(1) + mean_gain * levels)
        return cls(whiten, mean, basis, rewhiten, gain, offset, mean_gain, (rows, columns))

    def measure(self, features: Array) -> tuple[Array, Array]:
        count = len(features)
        y = self.whiten @ features.reshape(count, *self.mean.shape) - self.mean
        y[:, :LEADING] -= (y[:, :LEADING].reshape(count, -1) @ self.basis.T @ self.basis).reshape(count, LEADING, -1)
        energy = _energy(self.rewhiten @ y)
        logs = np.log(energy)
        distances = (logs * self.cell_gain + self.cell_offset).max(1) + self.mean_gain * np.log(energy.mean(1))
        return distances, recentre(self.grid[0]) @ logs.reshape(count, 1, *self.grid) @ recentre(self.grid[1]).T

    def apply(self, graph: Graph, features: str) -> tuple[str, str]:
        """`measure` for one view, as graph nodes."""
        y = graph.Sub(graph.MatMul(self.whiten, graph.Reshape(features, self.mean.shape)), self.mean)
        lead = graph.Reshape(graph.Slice(y, [0], [LEADING]), [1, -1])
        lead = graph.Sub(lead, graph.MatMul(graph.MatMul(lead, self.basis.T), self.basis))
        y = graph.Concat(graph.Reshape(lead, [LEADING, -1]), graph.Slice(y, [LEADING], [len(self.mean)]), axis=0)
        residual = graph.MatMul(self.rewhiten, y)
        energy = graph.Add(graph.ReduceSum(graph.Mul(residual, residual), [0], keepdims=0), FLOOR)
        logs = graph.Log(energy)
        peak = graph.ReduceMax(graph.Add(graph.Mul(logs, self.cell_gain), self.cell_offset))
        level = graph.Mul(graph.Log(graph.ReduceMean(energy)), self.mean_gain)
        cells = graph.MatMul(recentre(self.grid[0]), graph.Reshape(logs, [1, 1, *self.grid]))
        return graph.Add(peak, level), graph.MatMul(cells, recentre(self.grid[1]).T)


def _energy(residuals: Array) -> Array:
    return np.asarray(np.einsum("ncp,ncp->np", residuals, residuals) + np.float32(FLOOR))


def _whitener(x: Array) -> Array:
    """The matrix that gives [n, channels, cells] unit covariance, strongest direction first."""
    cells = x.transpose(1, 0, 2).reshape(x.shape[1], -1)
    variances, axes = np.linalg.eigh((cells @ cells.T).astype(float) / cells.shape[1])
    # The absolute floor serves identical images, which have no variance to go by.
    return np.ascontiguousarray((axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-4)).T[::-1], np.float32)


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
