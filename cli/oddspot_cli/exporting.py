"""export."""

from pathlib import Path
from typing import Any

import click

import oddspot_export
from oddspot_cli import options, output
from oddspot_cli.options import PATH


@click.command()
@click.argument("source", type=PATH)
@click.option("-o", "--output", "target", type=PATH, required=True, help="The model to write: .onnx or .xml.")
@click.option("--precision", type=click.Choice(["fp32", "int8"], case_sensitive=False), help="int8 needs --images.")
@click.option("--images", type=PATH, help="Good images: to calibrate INT8, or to make a foreign model a detector.")
@options.input_shape
@click.option("--scale", help="What a foreign model takes: 0..1 (the default), 0..255, -1..1 or imagenet.")
@options.false_reject_rate
def export(source: Path, target: Path, **settings: Any) -> None:
    """Convert a model to ONNX or OpenVINO IR, if it passes the parity gate.

    SOURCE is a checkpoint from `train`, a .keras file, a SavedModel, a torch.export .pt2 file, or ONNX.

    \b
    Examples:
      oddspot export classifier.keras -o classifier.onnx
      oddspot export cap.onnx -o cap-int8.onnx --precision int8 --images good/
      oddspot export anomalib-padim.onnx -o cap.onnx --images held-out-good/
    """
    with output.progress_bars() as progress:
        written = oddspot_export.export(source, target, progress=progress, **options.given(settings))
    output.parity(written.parity)
    detector = f": a detector with threshold {written.info.threshold}" if written.info else ""
    click.echo(f"Wrote {written.path}{detector}.")
    for text in written.notes:
        click.echo(output.printable(text))
    if written.info and written.info.challenge:
        click.echo(f"It {output.sight(written.info)}.")
