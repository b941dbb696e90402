"""What a trained model depends on, as a short digest. A kept model is used again only while this stays the same."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

import oddspot
import oddspot_export
import oddspot_zoo
from oddspot.folders import find_images

TRAINING_CODE = tuple(Path(package.__path__[0]) for package in (oddspot, oddspot_export, oddspot_zoo))
LIBRARIES = ("numpy", "scipy", "onnx", "onnxruntime", "pillow", "torch", "keras", "tf2onnx")
LENGTH = 12


@cache
def of_code(packages: tuple[Path, ...] = TRAINING_CODE) -> str:
    """The packages' source without its comments and layout, the weights that they ship, and the libraries' versions."""
    parts = [f"{name} {each.version}".encode() for name in LIBRARIES for each in metadata.distributions(name=name)]
    for package in packages:
        parts += [ast.dump(ast.parse(path.read_bytes())).encode() for path in sorted(package.rglob("*.py"))]
        parts += [path.read_bytes() for path in sorted(package.rglob("*.safetensors"))]
    return digest(parts)


def of_images(folder: Path) -> str:
    return digest(path.name.encode() + path.read_bytes() for path in find_images(folder))


def digest(parts: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(part)
    return total.hexdigest()[:LENGTH]
