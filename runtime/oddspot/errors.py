"""The one error family. Catching `OddspotError` catches every failure that oddspot reports."""

import importlib
from types import ModuleType


class OddspotError(Exception):
    """Something could not be done; the message says why and what to do next."""


class FrameError(OddspotError):
    """A frame could not be inspected. Treat the part as not good."""


class ModelError(OddspotError):
    """A model file is missing, damaged, too new, or does not run correctly on this machine."""


class MissingExtraError(OddspotError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is not installed: run pip install '.[{extra}]' in the folder that oddspot came from ({error})"
        ) from error


def brief(error: BaseException, limit: int = 400) -> str:
    """A library's error as one line, to quote in one of ours."""
    text = " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__
    return text if len(text) <= limit else f"{text[:limit]}..."
