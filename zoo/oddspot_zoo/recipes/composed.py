"""A recipe that is a backbone and some heads: the highest of their distances, and the mean of their maps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oddspot.frames import Array
from oddspot_export.detector.network import Network
from oddspot_export.graph.builder import Graph
from oddspot_export.graph.tracing import name_of, traced
from oddspot_export.preprocess.plan import fit_area
from oddspot_zoo.backbones.backbone import Backbone
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature, Features, recentre
from oddspot_zoo.heads.interface import Evidence, Head
from oddspot_zoo.recipes.interface import Credit, Job, Needs, Samples, check_side

# A first head of few parts scores new frames far above its own, and the threshold rises with them. The others must
# keep up, so their weight grows by this power of how far the parts fall short.
FEW_PARTS, WIDENING_POWER, MAX_WIDENING = 50, 3, 5.0


class Term(NamedTuple):
    head: type[Head]
    feature: Feature
    most: int | None = None
    """Views that are enough for a head with few parameters."""


class FittedTerm(NamedTuple):
    head: Head
    feature: Feature
    weight: float
    """Brings its distance to the first head's scale."""


@dataclass(frozen=True)
class Composed:
    """A subclass chooses the backbone and the terms. The first term sets the scale of the distance."""

    side: int

    name: ClassVar[str]
    needs: ClassVar[Needs]
    backbone: ClassVar[Backbone]
    terms: ClassVar[tuple[Term, ...]]

    def __post_init__(self) -> None:
        check_side(self.side)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(term.feature for term in self.terms))

    @property
    def credit(self) -> Credit:
        return Credit.of(self.backbone)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_area(height, width, self.side, max(feature.stride for feature in self.features))

    def fitter(self, embedder: Embedder, job: Job) -> Callable[[Samples], "FittedHeads"]:
        return partial(self._fit, embedder)

    def _fit(self, embedder: Embedder, samples: Samples) -> "FittedHeads":
        first, *others = (term.head.fit(_evidence(samples, term, len(embedder.plan.windows))) for term in self.terms)
        shortfall = FEW_PARTS / len(np.unique(samples.parts))
        spread = first.spread * min(max(1, shortfall**WIDENING_POWER), MAX_WIDENING)
        weights = 1.0, *(spread / head.spread for head in others)
        fitted = map(FittedTerm, (first, *others), (term.feature for term in self.terms), weights)
        layers = dict.fromkeys(layer.name for feature in self.features for layer in feature.layers)
        return FittedHeads(tuple(fitted), embedder, {"side": self.side, "layers": list(layers)})


@dataclass(frozen=True)
class FittedHeads:
    terms: tuple[FittedTerm, ...]
    embedder: Embedder
    settings: Mapping[str, Any]

    def measure(self, features: Features | Mapping[Feature, Array]) -> tuple[Array, Array]:
        """Also traced into the graph."""
        found = [(term.head.measure(features[term.feature]), term.weight) for term in self.terms]
        distances = [each.distance * weight for each, weight in found if each.distance is not None]
        maps = [each.cells for each, _ in found if each.cells is not None]
        rows = max(cells.shape[2] for cells in maps)
        return reduce(np.maximum, distances), reduce(np.add, (_enlarged(cells, rows) for cells in maps)) / len(maps)

    def network(self) -> Network:
        graph, view = Graph(), self.embedder.plan.view
        tensors = self.embedder.nodes(graph)
        distance, cells = self.measure({f: traced(graph, name, [1, *f.shape(view)]) for f, name in tensors.items()})
        model = graph.model(distance=(name_of(distance), [1]), map=(name_of(cells), cells.shape))
        return Network(model, lambda view: self.measure(self.embedder(view)), "NumPy")

    def checkpoint(self) -> tuple[str, bytes]:
        return ".onnx", self.network().model.SerializeToString()


def _evidence(samples: Samples, term: Term, windows: int) -> Evidence:
    step = 1
    if term.most:
        # A step that shared a factor with the number of windows would never reach some of them.
        step = next(n for n in count(-(-len(samples.good) // term.most)) if math.gcd(n, windows) == 1)
    every = slice(None, None, step)
    return Evidence(samples.good.take(every)[term.feature], samples.parts[every], samples.changes[term.feature])


def _enlarged(cells: Array, rows: int) -> Array:
    zoom = rows // cells.shape[2]
    enlarged: Array = recentre(cells.shape[2], zoom) @ cells @ recentre(cells.shape[3], zoom).T
    return enlarged
