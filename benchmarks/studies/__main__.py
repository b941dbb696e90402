"""Run studies, save their tables as data, and rewrite those tables in the README and the manual."""

import importlib
from pathlib import Path

import click

from studies.bench import Bench
from studies.tables import Table, record

STUDIES = (
    "suite",
    "daytwo",
    "learning",
    "watching",
    "loose",
    "messy",
    "challenge",
    "fewshot",
    "xray",
    "thz",
    "speed",
    "scale",
    "soak",
    "peers",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(STUDIES))
@click.option("--data", envvar="ODDSPOT_DATA", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--work", default="build/studies", type=Path, help="Models are kept here until the code changes.")
@click.option("--product", multiple=True, help="Only these products of the suite and the wild set.")
@click.option("--peer-python", type=Path, help="A Python with anomalib. By default one is set up in --work.")
def main(names: tuple[str, ...], data: Path, work: Path, product: tuple[str, ...], peer_python: Path | None) -> None:
    """Run the named studies, or all of them, from the checkout's root."""
    bench = Bench(data.absolute(), work.absolute(), product, peer_python)
    for name in names or STUDIES:
        tables: list[Table] = importlib.import_module(f"{__package__}.{name}").run(bench)
        record(name, tables)
        for table in tables:
            click.echo(f"\n{table.name}\n{table.markdown()}")


if __name__ == "__main__":
    main()
