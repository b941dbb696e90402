"""The recipes by name. Nothing here imports NumPy or a framework until its recipe is asked for."""

import importlib
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from oddspot_zoo.recipes.interface import Recipe


class Place(NamedTuple):
    module: str
    attribute: str
    framework: str | None = None
    """Also the name of the extra that installs it."""


RECIPES = {
    "fast": Place("fast", "Fast"),
    "fine": Place("fine", "Fine"),
    "mobilenet-ae": Place("mobilenet_ae.recipe", "MobileNetAe", "keras"),
    "efficientad": Place("efficientad.recipe", "EfficientAd", "torch"),
    "efficientad-adm": Place("efficientad.recipe", "EfficientAdAdm", "torch"),
}


def recipe_named(name: str, options: Mapping[str, Any]) -> Recipe:
    from oddspot_export.errors import TrainingError

    if name not in RECIPES:
        raise TrainingError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    create = _find(RECIPES[name])
    known = [field.name for field in fields(create)]
    if unknown := sorted(set(options) - set(known)):
        raise TrainingError(f"the {name} recipe has no option {unknown[0]!r}; it has: {', '.join(known)}")
    recipe: Recipe = create(**options)
    return recipe


def distil(photos: Any, output: Any, **options: Any) -> float:
    """Distil an EfficientAD teacher from a folder of photos into a `.safetensors` file.

    The options are `size`, `steps`, `seed`, `terms`, `backbones` and `progress`. Returns the share of the wide
    ResNet's variance that the teacher explains.
    """
    return float(_find(Place("efficientad.distil", "distil", "torch"))(photos, output, **options))


def _find(place: Place) -> Any:
    """Or one line saying which extra it needs."""
    if place.framework:
        from oddspot_export.convert.frameworks import require_framework

        require_framework(place.framework)
    return getattr(importlib.import_module(f"{__package__}.{place.module}"), place.attribute)
