"""profile, info, threshold and verify."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import oddspot_bench
import oddspot_export
import oddspot_zoo
from oddspot_cli import options, output


@click.command()
@click.argument("model")
@options.engine
@options.threads
@click.option("--runs", type=int, help="Timed runs. By default, as many as fit in 3 s, up to 1000.")
@options.input_shape
@options.formats("json")
def profile(model: str, style: str, **settings: Any) -> None:
    """Time any ONNX file, one sample at a time, on each installed engine.

    \b
    Example:
      oddspot profile cap.onnx --threads 2
    """
    profiles = oddspot_bench.profile(options.model_file(model), **settings)
    if style == "json":
        output.as_json([asdict(each) for each in profiles])
        return
    click.echo(output.printable(f"{model}: {profiles[0].input}, on {profiles[0].cpu}"))
    output.table(
        [
            (
                p.engine,
                p.threads,
                p.runs,
                *(f"{ms:.2f}" for ms in (p.p50_ms, p.p95_ms, p.p99_ms, p.worst_ms)),
                round(p.load_ms),
                round(p.memory_mb),
            )
            for p in profiles
        ],
        ("Engine", "Threads", "Runs", "p50 ms", "p95 ms", "p99 ms", "Worst ms", "Load ms", "Memory MB"),
    )


@click.command()
@click.argument("model")
@options.formats("json")
def info(model: str, style: str) -> None:
    """Show what a model file says about itself.

    \b
    Example:
      oddspot info cap.onnx
    """
    import oddspot

    path = options.model_file(model)
    about = oddspot.read_info(path)
    if style == "json":
        output.as_json(asdict(about))
        return
    rate, steps = about.calibration["false_reject_rate"], about.preprocessing
    used = [name for name in ("mask", "ring", "pose", "clip", "denoise", "binarise") if steps[name]]
    used += ["gamma"] * (steps["gamma"] != 1)
    used += ["loose parts counted"] * bool(steps.get("tally"))
    groups = steps.get("groups") or [(len(steps["windows"]), steps["view"])]
    rows = {
        "File": path,
        "Recipe": f"{about.recipe}, {about.precision}",
        "Settings": ", ".join(f"{key} {value}" for key, value in about.settings.items()),
        "Frame": about.frame,
        "Views": ", ".join([*(f"{count} x {width}x{height}" for count, (height, width) in groups), *used]),
        "Scale": about.mm_per_pixel and f"{about.mm_per_pixel:g} mm to a pixel",
        "Regions": ", ".join(region.name for region in about.regions),
        "Threshold": f"{about.threshold}" + (f", for a false-reject rate of {100 * rate:g}%" if rate else ""),
        "Calibration": f"{len(about.calibration['held_out'])} held-out good images",
        "Challenge": output.sight(about),
        "Watch": "can follow it" if about.baseline else "cannot follow it: train it again",
        "Origin": about.origin,
        "Licence": about.licence,
    }
    output.table(row for row in rows.items() if row[1])


@click.command()
@click.argument("model")
@click.argument("value", type=float, required=False)
@options.false_reject_rate
@click.option("--images", type=options.PATH, metavar="GOOD_DIR", help="New good images to set it from.")
@options.backbones
def threshold(
    model: str, value: float | None, false_reject_rate: float | None, images: Path | None, backbones: Path | None
) -> None:
    """Print a model's threshold, or change it with no retraining.

    \b
    Examples:
      oddspot threshold cap.onnx 0.35
      oddspot threshold cap.onnx --false-reject-rate 0.5%
      oddspot threshold cap.onnx --images monday/ --false-reject-rate 0.1%
    """
    import oddspot

    if images and value is not None:
        raise click.UsageError("give either a threshold or --images to find one from")
    if backbones and not images:
        raise click.UsageError("--backbones has no effect without --images")
    if value is None and false_reject_rate is None and not images:
        click.echo(oddspot.read_info(options.model_file(model)).threshold)
        return
    if not os.path.isfile(model) and options.model_file(model).is_file():
        raise click.ClickException(f"{model} belongs to the zoo: take a copy with `oddspot zoo pull {model} -o FILE`")
    if images:
        with output.progress_bars() as progress:
            done = oddspot_zoo.recalibrate(
                model, images, false_reject_rate=false_reject_rate, backbones=backbones, progress=progress
            )
        about, notes = done.info, [*done.notes, f"Set from {done.images} good parts. It now {done.info.challenge}."]
    else:
        about, notes = oddspot_export.set_threshold(model, value, false_reject_rate=false_reject_rate)
    click.echo(about.threshold)
    for text in notes:
        output.note(text)


@click.command()
@click.argument("model")
def verify(model: str) -> None:
    """Check a model's checksum, and its self-test on each installed engine.

    \b
    Example:
      oddspot verify cap.onnx
    """
    errors = oddspot_export.verify(options.model_file(model))
    rows = [(engine, "passed", "passed", f"{error:.1e}") for engine, error in errors.items()]
    output.table(rows, ("Engine", "Checksum", "Self-test", "Off by"))
