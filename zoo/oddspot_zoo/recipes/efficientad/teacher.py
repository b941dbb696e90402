"""Load a teacher's weights, and nothing else that its file may hold."""

import re
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import nn

from oddspot.errors import brief
from oddspot_export.errors import TrainingError
from oddspot_zoo.recipes.efficientad.pdn import SIZES, pdn


class Teacher(NamedTuple):
    network: nn.Sequential
    """Frozen."""
    size: str
    origin: str
    licence: str


def load_teacher(path: Path) -> Teacher:
    """Keys may be `conv1.weight` (anomalib) or `0.weight` (nelson1425, oddspot)."""
    about: dict[str, str] = {}
    try:
        if path.suffix.lower() == ".safetensors":
            state = safetensors.torch.load_file(path)
            with safetensors.safe_open(path, "numpy") as file:
                about = file.metadata() or {}
        else:
            state = torch.load(path, "cpu", weights_only=True)
        layers = [re.fullmatch(r"(?:conv)?(\d+)\.(weight|bias)", key) for key in state]
        ordered = sorted((int(layer[1]), layer[2] == "bias", layer[0]) for layer in layers if layer)
        tensors = [state[key].float() for *_, key in ordered]
    except Exception as error:  # the two loaders raise many types
        cause = "it holds more than weights, which could run code" if "weights_only" in str(error) else brief(error)
        raise TrainingError(f"cannot read the teacher {path}: {cause}") from error
    for size in SIZES:
        teacher = pdn(size)
        if [tensor.shape for tensor in tensors] == [tensor.shape for tensor in teacher.parameters()]:
            teacher.load_state_dict(dict(zip(teacher.state_dict(), tensors, strict=True)))
            origin, licence = about.get("origin", "supplied by the user"), about.get("licence", "not stated")
            return Teacher(teacher.requires_grad_(False).eval(), size, origin, licence)
    raise TrainingError(f"{path} is not a teacher: its weights fit none of the sizes {', '.join(SIZES)}")
