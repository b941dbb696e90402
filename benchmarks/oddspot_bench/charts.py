"""The accuracy-against-latency chart."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from oddspot_export.files import write_whole

_MARKERS = {"onnxruntime": "o", "openvino": "^"}


class Point(NamedTuple):
    label: str
    auroc: float | None
    """None draws the latency alone, as a vertical line."""
    latency_ms: Mapping[str, float]


def accuracy_against_latency(points: Sequence[Point], title: str, path: Path) -> None:
    from matplotlib import rc_context, ticker  # slow to import
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    with rc_context({"text.parse_math": False}):  # a $ in a file's name is no formula
        figure = Figure((9, 4.4), dpi=120, layout="constrained")
        axes = figure.subplots()
        keys = []
        for number, (label, auroc, latency) in enumerate(points):
            colour = f"C{number}"
            if auroc is None:
                axes.axvline(min(latency.values()), color=colour, linestyle=":")
            else:
                axes.plot(list(latency.values()), [auroc] * len(latency), color=colour, linewidth=1)
                for engine, milliseconds in latency.items():
                    axes.plot(milliseconds, auroc, _MARKERS[engine], color=colour, markersize=8, alpha=0.85)
            shown = label if len(label) < 46 else f"...{label[-42:]}"
            keys.append((Line2D([], [], color=colour, linewidth=3, linestyle=":" if auroc is None else "-"), shown))
        keys += [(Line2D([], [], color="grey", marker=mark, linestyle=""), name) for name, mark in _MARKERS.items()]
        figure.legend(*zip(*keys, strict=True), loc="outside right center", frameon=False)
        axes.set(xscale="log", xlabel="Median latency, ms (left is better)", ylabel="AUROC (higher is better)")
        fastest, slowest = (pick(ms for point in points for ms in point.latency_ms.values()) for pick in (min, max))
        lowest = min((point.auroc for point in points if point.auroc is not None), default=0.5)
        axes.set(xlim=(fastest / 1.7, slowest * 1.7), ylim=(min(lowest - 0.01, 0.97), 1.003))
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.set_title(title, fontsize=10)
        axes.grid(alpha=0.3)
        stream = io.BytesIO()
        figure.savefig(stream, format=path.suffix[1:].lower())
    write_whole(path, stream.getvalue())
