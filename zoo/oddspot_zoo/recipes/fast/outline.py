"""The heatmap: the head's cells, sharpened by a plain Gaussian model of finer features. The score does not use it."""

from dataclasses import dataclass

import numpy as np

from oddspot.frames import Array
from oddspot_export.graph import Graph
from oddspot_zoo.mobilenet import recentre
from oddspot_zoo.recipes.fast.head import edge_weights, energy, energy_nodes, whitener


@dataclass(frozen=True)
class Outline:
    whiten: Array
    mean: Array
    grid: tuple[int, int]
    """The head's rows and columns. The fine features have twice as many of each."""

    @classmethod
    def fit(cls, fine: Array, grid: tuple[int, int]) -> "Outline":
        """From [n, channels, cells] features."""
        whiten = whitener(fine - fine.mean(0)) / np.float32(np.sqrt(fine.shape[1]))
        return cls(whiten, whiten @ fine.mean(0), grid)

    def measure(self, fine: Array, logs: Array) -> Array:
        """[n, 1, 2 rows, 2 columns]: the mean of both log energies."""
        total = np.float32(0)
        for zoom, values in (
            (1, logs * edge_weights(self.grid).ravel()),
            (2, np.log(energy(self.whiten @ fine - self.mean))),
        ):
            down, across = self._spread(zoom)
            total = total + down @ values.reshape(len(fine), 1, down.shape[1], -1) @ across
        return np.asarray(total)

    def apply(self, graph: Graph, fine: str, logs: str) -> str:
        """`measure` for one view, as graph nodes."""
        residual = graph.Sub(graph.MatMul(self.whiten, graph.Reshape(fine, self.mean.shape)), self.mean)
        logs, parts = graph.Mul(logs, edge_weights(self.grid).ravel()), []
        for zoom, values in ((1, logs), (2, graph.Log(energy_nodes(graph, residual)))):
            down, across = self._spread(zoom)
            parts.append(graph.MatMul(graph.MatMul(down, graph.Reshape(values, [down.shape[1], -1])), across))
        return graph.Reshape(graph.Add(*parts), [1, 1, 2 * self.grid[0], 2 * self.grid[1]])

    def _spread(self, zoom: int) -> tuple[Array, Array]:
        down, across = (recentre(zoom * cells, 2 // zoom) for cells in self.grid)
        return down / 2, across.T
