"""Run studies, save their tables as data, and rewrite those tables in the manual."""

import importlib
import json
import re
from dataclasses import asdict
from pathlib import Path

import click

from oddspot_bench.latency import cpu_name
from oddspot_bench.studies.bench import Bench, Table
from oddspot_export.files import write_whole

STUDIES = ("suite", "messy", "challenge", "fewshot", "xray", "thz", "speed", "scale", "soak", "peers")
RESULTS, MANUAL = Path("benchmarks/results"), Path("docs/benchmarks.md")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(STUDIES))
@click.option("--data", envvar="ODDSPOT_DATA", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--work", default="build/studies", type=Path, help="Models kept here are not trained again.")
@click.option("--product", multiple=True, help="Only these products of the suite.")
@click.option("--peer-python", type=Path, help="A Python with anomalib. By default one is set up in --work.")
def main(names: tuple[str, ...], data: Path, work: Path, product: tuple[str, ...], peer_python: Path | None) -> None:
    """Run the named studies, or all of them, from the checkout's root."""
    bench = Bench(data.absolute(), work.absolute(), product, peer_python)
    for name in names or STUDIES:
        tables: list[Table] = importlib.import_module(f"{__package__}.{name}").run(bench)
        record = {"cpu": cpu_name(), "tables": [asdict(table) for table in tables]}
        text = re.sub(
            r"\[\s+([^\[\]{}]*?)\s+\]", lambda row: f"[{' '.join(row[1].split())}]", json.dumps(record, indent=1)
        )
        write_whole(RESULTS / f"{name}.json", f"{text}\n".encode())
        for table in tables:
            click.echo(f"\n{table.name}\n{table.markdown()}")
            _splice(table)


def _splice(table: Table) -> None:
    """Replace the table that follows `<!-- name -->`."""
    marker = f"<!-- {table.name} -->\n"
    manual = MANUAL.read_text("utf-8")
    write_whole(MANUAL, re.sub(rf"{marker}(\|.*\n)*", lambda _: marker + table.markdown(), manual).encode())


if __name__ == "__main__":
    main()
