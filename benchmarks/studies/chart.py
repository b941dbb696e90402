"""The README's chart: three measures, each against latency."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import ticker
from matplotlib.figure import Figure

from oddspot_export.files import write_whole


class Standing(NamedTuple):
    label: str
    latency_ms: float
    suite: float
    wild: float
    day_two: float


PANELS = {
    "suite": ("Ten products in fixtures", "AUROC (higher is better)"),
    "wild": ("Ten harder ones", "AUROC (higher is better)"),
    "day_two": ("Day two", "Good parts rejected (lower is better)"),
}


def draw(standings: Sequence[Standing], path: Path) -> None:
    figure = Figure((10, 3.8), dpi=110, layout="constrained")
    for axes, (measure, (title, meaning)) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for each, marker in zip(standings, "osD^", strict=False):
            axes.plot(each.latency_ms, getattr(each, measure), marker, markersize=9, label=each.label)
        axes.set(title=title, ylabel=meaning, xscale="log", xlabel="Latency, ms (left is better)")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, 0))
    axes.set_ylim(bottom=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(standings), frameon=False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    write_whole(path, stream.getvalue())
