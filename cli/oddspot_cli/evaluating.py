"""evaluate and compare."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import oddspot_bench
from oddspot_cli import options, output
from oddspot_cli.options import PATH
from oddspot_cli.output import number

if TYPE_CHECKING:
    from oddspot_bench import Evaluation
    from oddspot_bench.metrics import Rate

_STATUS = {"pass": 0, "fail": 3, "too few images to tell": 4}


@click.command()
@click.argument("model")
@click.argument("test_dir", type=PATH)
@click.option("--report", type=PATH, help="Write a self-contained HTML page.")
@click.option("--train", "training", type=PATH, help="The training folder, to check that no test image is in it.")
@click.option("--pixels/--no-pixels", default=True, help="Measure the heatmaps against masks, if there are any.")
@click.option("--max-false-rejects", type=options.share, metavar="SHARE", help="To accept it: as 0.01 or 1%.")
@click.option("--max-escapes", type=options.share, metavar="SHARE", help="Likewise.")
@options.engine
@options.formats("json")
def evaluate(model: str, test_dir: Path, report: Path | None, style: str, **settings: Any) -> None:
    """Measure what a model rejects and misses on labelled images.

    TEST_DIR has a good (or OK) folder, and an NG folder or one for each kind of defect. Or it holds good
    images alone. With a limit, the exit status is 0 for a pass, 3 for a fail and 4 for too few images to tell.

    \b
    Examples:
      oddspot evaluate cap.onnx test/ --train good/ --report cap.html
      oddspot evaluate cap.onnx test/ --max-false-rejects 2% --max-escapes 5%
    """
    from oddspot_export.files import check_output

    if report:
        check_output(report, ".html", ".htm")
    path = options.model_file(model)
    with output.progress_bars() as progress:
        result = oddspot_bench.evaluate(path, test_dir, progress=progress, **settings)
    if style == "json":
        output.as_json(result.to_json())
    else:
        _print(result)
    for seen in result.seen_in_training or ():
        output.note(f"Also a training image, which flatters these figures: {seen}")
    if report:
        output.note(f"Wrote {oddspot_bench.write_report(result, report)}")
    _end([result])


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.argument("test_dir", type=PATH)
@click.option("--plot", type=PATH, default="compare.png", show_default=True, help="The chart: .png or .svg.")
@options.threads
@options.formats("json")
def compare(models: tuple[str, ...], test_dir: Path, plot: Path, threads: int, style: str) -> None:
    """Put several models' accuracy, latency and size in one table and plot.

    \b
    Example:
      oddspot compare cap.onnx cap-int8.onnx test/
    """
    with output.progress_bars() as progress:
        rows = oddspot_bench.compare(models, test_dir, plot, threads=threads, progress=progress)
    if style == "json":
        output.as_json([row.evaluation.to_json() | {"latency_ms": row.latency_ms, "size": row.size} for row in rows])
    else:
        engines = sorted({engine for row in rows for engine in row.latency_ms})
        output.table(
            [
                (
                    row.model,
                    f"{row.evaluation.detector.info.recipe}, {row.evaluation.detector.info.precision}",
                    number(row.evaluation.auroc),
                    _share(row.evaluation.false_rejects),
                    _share(row.evaluation.escapes),
                    *(number(row.latency_ms.get(engine), 2) for engine in engines),
                    number(row.size / 1e6, 1),
                )
                for row in rows
            ],
            ("Model", "Recipe", "AUROC", "False rejects", "Escapes", *(f"{engine} ms" for engine in engines), "MB"),
        )
    output.note(f"Wrote {plot}")
    _end([row.evaluation for row in rows])


def _print(result: Evaluation) -> None:
    click.echo(f"{result.sentence}\n")
    rates = {"False rejects": result.false_rejects, "Escapes": result.escapes}
    rows = [(name, _share(rate), "{:.1%} to {:.1%}".format(*rate.interval)) for name, rate in rates.items() if rate]
    if result.auroc_interval:
        rows.append(("AUROC", number(result.auroc), "{:.3f} to {:.3f}".format(*result.auroc_interval)))
    others = {
        "F1 at the threshold": result.f1,
        "Best possible F1": result.best_possible_f1,
        "Pixel AUROC": result.pixel_auroc,
        "AUPRO": result.aupro,
        "IoU of outlines": result.iou,
    }
    rows += [(name, number(value), "") for name, value in others.items() if value is not None]
    output.table(rows, ("Figure", "Value", "95% interval"))
    if result.kinds:
        click.echo()
        kinds = [(kind.kind, _share(kind.escapes), number(kind.f1), number(kind.auroc)) for kind in result.kinds]
        output.table(kinds, ("Defect", "Escapes", "F1", "AUROC"))
    if result.acceptance:
        click.echo("\n" + "\n".join(map(str, result.acceptance.requirements)))
        click.secho(f"Acceptance: {result.acceptance.verdict}", bold=True)


def _share(rate: Rate | None) -> str:
    return f"{rate.count} of {rate.total} ({rate.rate:.1%})" if rate else "-"


def _end(results: list[Evaluation]) -> None:
    errors = dict.fromkeys(error for result in results for error in result.errors)
    for error in errors:
        output.note(f"Not inspected, and left out of the figures: {error}")
    statuses = [_STATUS[result.acceptance.verdict] for result in results if result.acceptance]
    sys.exit(max([1 if errors else 0, *statuses]))
