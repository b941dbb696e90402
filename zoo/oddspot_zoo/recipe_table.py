"""The recipes by name. Nothing here imports a framework until its recipe is asked for."""

import importlib
from typing import Any

# Name: the class under `recipes`, and the framework that it needs (also the name of the extra).
RECIPES: dict[str, tuple[str, str | None]] = {
    "fast": ("fast.recipe.Fast", None),
    "mobilenet-ae": ("mobilenet_ae.recipe.MobileNetAe", "keras"),
    "efficientad": ("efficientad.recipe.EfficientAd", "torch"),
    "efficientad-adm": ("efficientad.recipe.EfficientAdAdm", "torch"),
}


def find(location: str, framework: str | None) -> Any:
    """A name under `recipes`, or one line saying which extra it needs."""
    from oddspot_export.frameworks import require_framework

    if framework:
        require_framework(framework)
    module, _, attribute = location.rpartition(".")
    return getattr(importlib.import_module(f"oddspot_zoo.recipes.{module}"), attribute)


def distil(photos: Any, output: Any, **options: Any) -> float:
    """Distil an EfficientAD teacher from a folder of photos into a `.safetensors` file.

    The options are `size`, `steps`, `seed`, `terms`, `backbones` and `progress`. Returns the share of the wide
    ResNet's variance that the teacher explains.
    """
    return float(find("efficientad.distil.distil", "torch")(photos, output, **options))
