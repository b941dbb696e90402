"""Check a model file on this machine."""

from oddspot.detector import Detector
from oddspot.engines import installed_engines
from oddspot.folders import StrPath
from oddspot.modelfile import ModelFile


def verify(path: StrPath) -> dict[str, float]:
    """Check the checksum and run the self-test on every installed engine. Returns how far off each one is."""
    file = ModelFile.read(path)
    return {engine: Detector(file, engine).self_test_error for engine in installed_engines(file)}
