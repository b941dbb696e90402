"""score."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oddspot_cli import options, output
from oddspot_cli.options import PATH

if TYPE_CHECKING:
    from oddspot import FrameError, Result

_COLUMNS = ("path", "score", "is_anomalous", "failed_regions", "error")
_LAST_COLUMNS = ("reason", "threshold", "model_sha256")  # after `defects`, so that no older column moves


@click.command()
@click.argument("model")
@click.argument("paths", type=PATH, nargs=-1, required=True)
@options.engine
@options.threads
@options.formats("jsonl", "csv")
@click.option("--overlays", type=PATH, help="A folder for each image with its heatmap.")
@click.option("--defects", is_flag=True, help="Add the defects' boxes and areas to each row.")
@click.option("--workers", type=click.IntRange(1, 1024), help="Images in work at once. By default, one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Score on this Dask cluster.")
def score(
    model: str,
    paths: tuple[Path, ...],
    engine: str | None,
    threads: int,
    style: str,
    overlays: Path | None,
    defects: bool,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Judge images, or folders of them, with a model file or a zoo name.

    The exit status is 0 when every image was scored, whatever the verdicts.

    \b
    Examples:
      oddspot score cap.onnx frames/ --overlays checked/
      oddspot score cap.onnx frames/ --format csv > scores.csv
    """
    import oddspot
    from oddspot.folders import find_images

    if scheduler and workers:
        raise click.UsageError("--workers has no effect with --scheduler: the cluster has its own")
    detector = oddspot.load(options.model_file(model), engine, threads)
    files = find_images(paths)
    if scheduler:
        from oddspot_export.archives.cluster import score_on_cluster

        outcomes = score_on_cluster(detector, files, scheduler)
    else:
        outcomes = oddspot.score_files(detector, files, workers)
    if overlays:
        from oddspot_export.archives.overlays import with_overlays

        outcomes = with_overlays(outcomes, files, overlays)

    if style == "table":
        click.secho("Verdict  Score   Path", bold=True)
    columns = (*_COLUMNS, *["defects"] * defects, *_LAST_COLUMNS)
    if style == "csv":
        _print_cells(columns)
    show = partial(_print_csv, columns) if style == "csv" else _print_table if style == "table" else _print_json
    verdicts: Counter[bool | None] = Counter()
    # On a terminal the rows themselves show the progress.
    with output.progress_bars(not sys.stdout.isatty()) as progress:
        for path, result in outcomes:
            row = _row(path, result, defects)
            row |= {"threshold": detector.threshold, "model_sha256": detector.sha256}
            show(row)
            verdicts[row.get("is_anomalous")] += 1
            progress("Scoring", verdicts.total(), len(files))
    if style == "table" or verdicts[None]:
        failures = f", {verdicts[None]} could not be inspected" if verdicts[None] else ""
        output.note(f"{verdicts[False]} good, {verdicts[True]} anomalous{failures} (threshold {detector.threshold})")
    sys.exit(1 if verdicts[None] else 0)


def _row(path: Path, result: Result | FrameError, defects: bool) -> dict[str, Any]:
    if isinstance(result, Exception):
        return {"path": str(path), "error": str(result)}
    row = {"path": str(path), "score": round(result.score, 6), "is_anomalous": result.is_anomalous}
    row["reason"] = result.reason
    if result.regions:
        row["regions"] = [
            {"name": region.name, "score": round(region.score, 6), "is_anomalous": region.is_anomalous}
            for region in result.regions
        ]
    if defects:
        row["defects"] = [asdict(defect) for defect in result.defects]
    return row


def _failed(row: dict[str, Any]) -> str:
    return "; ".join(region["name"] for region in row.get("regions", ()) if region["is_anomalous"])


def _boxes(row: dict[str, Any]) -> str:
    def text(defect: dict[str, Any]) -> str:
        area = f"{defect['area']} px" if defect["area_mm2"] is None else f"{defect['area_mm2']:.4g} mm2"
        return "{width}x{height} at {x},{y}".format(**defect) + f" [{area}]"

    return "; ".join(map(text, row.get("defects", ())))


def _print_table(row: dict[str, Any]) -> None:
    verdict, colour = {None: ("ERROR", "yellow"), True: ("REJECT", "red"), False: ("good", "green")}[
        row.get("is_anomalous")
    ]
    reason = None if row.get("reason") == "defect" else row.get("reason")
    detail = row.get("error") or "; ".join(filter(None, (reason, _failed(row), _boxes(row))))
    text = output.printable(f"{row['path']}  ({detail})" if detail else row["path"])
    click.echo(f"{click.style(verdict.ljust(7), colour)}  {output.number(row.get('score'), 4):6}  {text}")


def _print_json(row: dict[str, Any]) -> None:
    click.echo(json.dumps(row))


def _print_csv(columns: Sequence[str], row: dict[str, Any]) -> None:
    texts = row | {"failed_regions": _failed(row), "defects": _boxes(row)}
    _print_cells(texts.get(column, "") for column in columns)


def _print_cells(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(_csv_cell, cells))
    sys.stdout.flush()


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r\n")):
        return f"'{value}"
    return value
