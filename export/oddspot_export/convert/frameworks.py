"""Import the optional training frameworks."""

import os

from oddspot.errors import require

_MODULES = {"keras": ("tensorflow", "keras", "tf2onnx"), "torch": ("torch", "onnxscript")}


def require_framework(extra: str) -> None:
    """Import all of an extra, or say in one line how to install it."""
    # TensorFlow reads these at import, and otherwise fills the terminal with notices.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    for module in _MODULES[extra]:
        require(module, extra)
