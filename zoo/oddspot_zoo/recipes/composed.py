"""A recipe that is a backbone and some heads: the sum of their distances, and the mean of their maps.

No head is good on every product, and a sum beats any choice among them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import count, groupby
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from oddspot.frames import Array
from oddspot_export.detector.calibration import Scale
from oddspot_export.detector.network import Network
from oddspot_export.graph.builder import Graph
from oddspot_export.graph.tracing import name_of, traced
from oddspot_export.preprocess.plan import fit_area
from oddspot_zoo.backbones.backbone import Backbone
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature, Features, on_cells, recentre
from oddspot_zoo.heads.interface import Evidence, Gauge, Head, Oddness
from oddspot_zoo.recipes.interface import Credit, Job, Needs, Samples, check_side
from oddspot_zoo.recipes.teaching import teach, weights_for

# Until a fit is balanced, it goes by its first head. With few parts that scores new frames far above its own, and the
# vetoes must keep up, so their gain grows by this power of how far the parts fall short.
FEW_PARTS, WIDENING_POWER, MAX_WIDENING = 50, 3, 5.0
VETOED, VETO_LEVEL = 0.01, 2.0  # at most this share of the good views is vetoed to so many spreads, near the threshold


class Term(NamedTuple):
    head: type[Head]
    feature: Feature
    weight: float = 1.0
    """Its part in the sum, with each distance counted in its own spreads."""
    most: int | None = None
    """Views that are enough for a head with few parameters."""


@dataclass(frozen=True)
class Composed:
    """A subclass chooses the backbone and the terms."""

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

    def fitter(self, embedder: Embedder, job: Job) -> Callable[[Samples], FittedHeads]:
        return partial(self._fit, embedder, job.seed)

    def _fit(self, embedder: Embedder, seed: int, samples: Samples) -> FittedHeads:
        # Gathering a feature is slow and it is large, so neighbouring terms share one, and only one is held.
        heads: list[Gauge] = []
        for (feature, most), terms in groupby(self.terms, lambda term: (term.feature, term.most)):
            evidence = _evidence(samples, len(embedder.plan.windows), seed, feature, most)
            heads += [term.head.fit(evidence) for term in terms]
            del evidence
        shortfall = FEW_PARTS / len(np.unique(samples.parts))
        spread = heads[0].spread * min(max(1, shortfall**WIDENING_POWER), MAX_WIDENING)
        layers = dict.fromkeys(layer.name for feature in self.features for layer in feature.layers)
        addends = tuple(Addend(head, term.feature, term.weight) for head, term in zip(heads, self.terms, strict=True))
        settings = {"side": self.side, "layers": list(layers)}
        fitted = FittedHeads(addends, Balance.unweighed(addends, spread), embedder, settings)
        return fitted if samples.defective is None else fitted.taught(samples)


class Addend(NamedTuple):
    """A term, fitted."""

    head: Gauge
    feature: Feature
    weight: float


class Balance(NamedTuple):
    gains: tuple[float, ...]
    """Of each term's distance in the sum."""
    offset: float
    spread: float
    """Of the sum, to which the vetoes are scaled."""
    leeways: tuple[float, ...]
    """Taken off each term's veto, on a product whose good parts would often set it off."""

    @classmethod
    def unweighed(cls, terms: Sequence[Addend], spread: float) -> Balance:
        return cls(tuple(term.weight for term in terms), 0.0, spread, (0.0,) * len(terms))


@dataclass(frozen=True)
class FittedHeads:
    terms: tuple[Addend, ...]
    balance: Balance
    embedder: Embedder
    settings: Mapping[str, Any]
    defects: Array | None = None
    """[terms, defects]: the distances of those that were shown, each as if it had not been."""

    def taught(self, samples: Samples) -> Self:
        """With the terms that real defects teach. They weigh nothing until the fit is balanced."""
        views, heads = teach(samples, self._heat)
        before = self.addends(views)[..., 0].T if len(views) else np.empty((len(self.terms), 0))
        terms = self.terms + tuple(Addend(head, feature, 0.0) for feature, head in heads)
        return replace(
            self,
            terms=terms,
            balance=Balance.unweighed(terms, self.balance.spread),
            settings={**self.settings, "defects": len(views)},
            defects=np.vstack([before, *(head.left_out for _, head in heads)]),
        )

    def measure(self, features: Features | Mapping[Feature, Array]) -> tuple[Array, Array]:
        """Also traced into the graph."""
        found, (gains, offset, spread, leeways) = self._oddness(features), self.balance
        summed = [each.distance * gain for each, gain in zip(found, gains, strict=True) if each.distance is not None]
        vetoes = [each.veto * spread - less for each, less in zip(found, leeways, strict=True) if each.veto is not None]
        heatmap = _mean_map([each.cells for each in found if each.cells is not None])
        return reduce(np.maximum, vetoes, reduce(np.add, summed) + offset), heatmap

    def addends(self, features: Features) -> Array:
        """[views, terms, 2]: distances and vetoes."""
        nothing = np.zeros(len(features))
        pairs = [(each.distance, each.veto) for each in self._oddness(features)]
        filled = np.array([[nothing if values is None else values for values in pair] for pair in pairs])
        return filled.transpose(2, 0, 1)

    def balanced(self, addends: Array) -> Self:
        """The sum then has a median of 0 and a spread of 1 on views like these."""
        distances, vetoes = addends.T
        scales = [Scale.fit(own, term.head.spread) for own, term in zip(distances, self.terms, strict=True)]
        (centres, spreads), weights = np.array(scales).T, np.array([term.weight for term in self.terms])
        if self.defects is not None:
            good, bad = (((each.T - centres) / spreads).T for each in (distances, self.defects))
            weights = weights_for(weights, good, bad)
        gains = weights / spreads
        centre, spread = Scale.fit(gains @ distances, 1)
        leeways = np.maximum(np.quantile(vetoes, 1 - VETOED, 1, method="lower") - VETO_LEVEL, 0)
        balance = Balance(tuple((gains / spread).tolist()), -centre / spread, 1.0, tuple(leeways.tolist()))
        return replace(self, balance=balance)

    def network(self) -> Network:
        graph, view = Graph(), self.embedder.plan.view
        tensors = self.embedder.nodes(graph)
        distance, cells = self.measure({f: traced(graph, name, [1, *f.shape(view)]) for f, name in tensors.items()})
        model = graph.model(distance=(name_of(distance), [1]), map=(name_of(cells), cells.shape))
        return Network(model, lambda view: self.measure(self.embedder(view)), "NumPy")

    def checkpoint(self) -> tuple[str, bytes]:
        return ".onnx", self.network().model.SerializeToString()

    def _oddness(self, features: Features | Mapping[Feature, Array]) -> list[Oddness]:
        return [term.head.measure(features[term.feature]) for term in self.terms]

    def _heat(self, features: Features) -> Array:
        """[views, cells]: the sum of the finest maps."""
        maps = [each.cells for each in self._oddness(features) if each.cells is not None]
        finest = max(cells.shape for cells in maps)
        return np.sum([cells for cells in maps if cells.shape == finest], 0).reshape(len(features), -1)


def _evidence(samples: Samples, windows: int, seed: int, feature: Feature, most: int | None) -> Evidence:
    step = 1
    if most:
        # A step that shared a factor with the number of windows would never reach some of them.
        step = next(n for n in count(-(-len(samples.parts) // most)) if math.gcd(n, windows) == 1)
    good, parts = samples.good[feature][::step], samples.parts[::step]
    marks = on_cells(samples.marks, feature.stride)
    return Evidence(good, parts, samples.flawed[feature], samples.unflawed[feature], marks, seed)


def _mean_map(maps: Sequence[Array]) -> Array:
    """On a grid twice as fine as the finest of them. Those of one size are added first, which saves products."""
    sizes = sorted({cells.shape[2:] for cells in maps})
    enlarged = []
    for rows, columns in sizes:
        zoom, total = 2 * sizes[-1][0] // rows, reduce(np.add, (m for m in maps if m.shape[2:] == (rows, columns)))
        enlarged.append(recentre(rows, zoom) / len(maps) @ total @ recentre(columns, zoom).T)
    mean: Array = reduce(np.add, enlarged)
    return mean
