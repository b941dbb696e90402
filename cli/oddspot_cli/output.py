"""Tables and messages. Results go to standard output, progress and notes to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from oddspot import ModelInfo
    from oddspot_export import Difference


def printable(text: object) -> str:
    """With control characters spelt out, so that a file's name cannot add a row or steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    lines = [[printable(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        click.secho(text, bold=bool(header) and number == 0)


def as_json(data: object) -> None:
    click.echo(json.dumps(data, indent=1))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def sight(info: ModelInfo) -> str:
    """What the challenge found, which holds for the threshold that it was run at."""
    if info.challenge is None:
        return ""
    moved = info.challenge.threshold != info.threshold
    return f"{info.challenge}" + (f" (at its earlier threshold of {info.challenge.threshold})" if moved else "")


def parity(differences: Sequence[Difference]) -> None:
    rows = [(d.engine, d.reference, d.quantity, d.inputs, f"{d.value:.2g}", f"{d.limit:.2g}") for d in differences]
    table(rows, ("Engine", "Against", "Compared", "Inputs", "Difference", "Allowed"))


@contextmanager
def progress_bars(shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """A `Progress` that draws a bar for each stage on a terminal, and nothing in a log or pipe."""
    bars: dict[str, Any] = {}

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    def progress(stage: str, done: int, total: int) -> None:
        if not (shown and sys.stderr.isatty()):
            return
        if stage not in bars or done < bars[stage].n:
            from tqdm import tqdm

            close()
            layout = "{l_bar}{bar}| {n_fmt}/{total_fmt}, {remaining} left"
            bars[stage] = tqdm(desc=stage, total=total, initial=done, leave=False, bar_format=layout)
        bars[stage].update(done - bars[stage].n)

    try:
        yield progress
    finally:
        close()
