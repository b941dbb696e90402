"""zoo list, pull and publish."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import oddspot_zoo
from oddspot_cli import options, output
from oddspot_cli.options import PATH


@click.group()
def zoo() -> None:
    """List, fetch and publish ready-made models.

    \b
    Example:
      oddspot zoo list
    """


@zoo.command("list")
@options.source
@click.option("--all", "all_versions", is_flag=True, help="Old versions too.")
@options.formats("json")
def list_(source: str | None, all_versions: bool, style: str) -> None:
    """Show the detectors, backbones and teachers in a catalogue.

    \b
    Example:
      oddspot zoo list --source //server/share/zoo
    """
    entries = oddspot_zoo.list_entries(source, all_versions=all_versions)
    if style == "json":
        output.as_json([asdict(entry) for entry in entries])
        return
    names = [f"{e.name}@{e.version}" if all_versions or e.version > 1 else e.name for e in entries]
    output.table(
        [
            (
                name,
                e.kind,
                e.recipe or "-",
                e.input,
                output.number(e.size / 1e6 or None, 1),
                output.number(e.auroc),
                output.number(e.latency_ms, 1),
            )
            for name, e in zip(names, entries, strict=True)
        ],
        ("Name", "Kind", "Recipe", "Input", "MB", "AUROC", "ms"),
    )
    for name, entry in zip(names, entries, strict=True):
        click.secho(f"\n{name}", bold=True)
        facts = {"  Data": entry.training_data, "  Licence": entry.licence, "  Train it": entry.command}
        output.table(fact for fact in facts.items() if fact[1])


@zoo.command()
@click.argument("name")
@click.option("-o", "--output", "target", type=PATH, help="Also copy it to this file.")
@options.source
def pull(name: str, target: Path | None, source: str | None) -> None:
    """Fetch NAME or NAME@VERSION, check it, and print where it is.

    \b
    Example:
      oddspot zoo pull drawn-pill-fast -o pill.onnx
    """
    from oddspot_export.detector.containers import replacement_notes

    notes = replacement_notes(target) if target else ()
    with output.progress_bars() as progress:
        path = oddspot_zoo.pull(name, target, source, progress)
    for text in notes:
        output.note(text)
    click.echo(path)


@zoo.command()
@click.argument("models", type=PATH, nargs=-1, required=True)
@click.option("--to", type=PATH, required=True, help="The catalogue's folder.")
@click.option("--name", help="Instead of the file's name.")
@click.option("--training-data", help="What the model learnt from.")
@click.option("--notes", help="Text for the model card.")
@click.option("--test", type=PATH, help="A labelled folder on which to measure accuracy and latency for the listing.")
def publish(models: tuple[Path, ...], to: Path, test: Path | None, **details: Any) -> None:
    """Add models to a static catalogue. Old versions are kept.

    \b
    Example:
      oddspot zoo publish cap.onnx pill.onnx --to //server/share/zoo
    """
    if len(models) > 1 and (test or details["name"]):
        raise click.UsageError("--name and --test describe one model: publish them one at a time")
    if test:
        import oddspot_bench

        (row,) = oddspot_bench.compare(models, test)
        if row.evaluation.errors:
            raise click.ClickException(output.printable(row.evaluation.errors[0]))
        details |= {"auroc": round(row.evaluation.auroc or 0, 3), "latency_ms": round(min(row.latency_ms.values()), 1)}
    for entry in oddspot_zoo.publish(models, to, **options.given(details)):
        click.echo(f"{entry.name}@{entry.version}  {to / entry.file}")
