"""Score camera frames with an oddspot model file.

    detector = oddspot.load("cap.onnx")
    result = detector.score(frame)
    result.is_anomalous

This package imports no training framework, prints nothing, opens no socket and writes no file.
"""

from oddspot.archive import score_files
from oddspot.detector import Detector, load, read_info
from oddspot.errors import FrameError, MissingExtraError, ModelError, OddspotError
from oddspot.metadata import ModelInfo
from oddspot.result import Defect, RegionResult, Result
from oddspot.watch import Alarm, Watch

__version__ = "0.1.0"

__all__ = [
    "Alarm",
    "Defect",
    "Detector",
    "FrameError",
    "MissingExtraError",
    "ModelError",
    "ModelInfo",
    "OddspotError",
    "RegionResult",
    "Result",
    "Watch",
    "load",
    "read_info",
    "score_files",
]
