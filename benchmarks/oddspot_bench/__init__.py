"""Measure detectors: latency, accuracy and reports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddspot_bench.comparison import Comparison as Comparison
    from oddspot_bench.comparison import compare as compare
    from oddspot_bench.evaluation import Evaluation as Evaluation
    from oddspot_bench.evaluation import evaluate as evaluate
    from oddspot_bench.latency import Profile as Profile
    from oddspot_bench.latency import profile as profile
    from oddspot_bench.report import write_report as write_report
    from oddspot_export.archives.cluster import score_on_cluster as score_on_cluster
    from oddspot_zoo.demo.run import demo as demo

# Imported on first use, so that `oddspot --help` stays quick. lazy_loader cannot name another package's modules.
_HOMES = {
    "Comparison": "oddspot_bench.comparison",
    "compare": "oddspot_bench.comparison",
    "Evaluation": "oddspot_bench.evaluation",
    "evaluate": "oddspot_bench.evaluation",
    "Profile": "oddspot_bench.latency",
    "profile": "oddspot_bench.latency",
    "write_report": "oddspot_bench.report",
    "score_on_cluster": "oddspot_export.archives.cluster",
    "demo": "oddspot_zoo.demo.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
