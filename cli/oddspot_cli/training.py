"""demo, preview, train and distil."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import oddspot_zoo
from oddspot_cli import options, output
from oddspot_cli.options import PATH

if TYPE_CHECKING:
    from oddspot_zoo import Trained

_SIZES = click.Choice(["cpu", "small", "medium"], case_sensitive=False)


@click.command()
@click.argument("folder", type=PATH, default="oddspot-demo")
def demo(folder: Path) -> None:
    """Draw pills, train, score, and leave a picture of the result.

    \b
    Example:
      oddspot demo
    """
    from oddspot_zoo.demo.run import demo

    with output.progress_bars() as progress:
        run = demo(folder, progress)
    _summarise(run.trained, run.training_s)
    kinds: dict[str, list[bool]] = {}
    for path, result in run.results.items():
        kinds.setdefault(path.parent.name, []).append(result.is_anomalous)
    rows = [(kind, len(verdicts), sum(verdicts)) for kind, verdicts in kinds.items()]
    click.echo()
    output.table(sorted(rows, key=lambda row: row[0] != "good"), ("Unseen pills", "Images", "Rejected"))
    click.echo(f"\n{run.frame_ms:.1f} ms a frame on one thread. Look at {run.picture}, then try:")
    click.echo(f"  oddspot evaluate {run.trained.path} {folder / 'test'} --report {folder / 'report.html'}")


@click.command()
@click.argument("frames", type=PATH)
@click.option("-o", "--output", "target", type=PATH, default="preview.png", show_default=True, help="The picture.")
@options.recipe
@options.side
@options.layout
def preview(frames: Path, target: Path, **settings: Any) -> None:
    """Draw the regions on a frame and show what the network will see.

    FRAMES is one image, or the training folder.

    \b
    Example:
      oddspot preview good/ --grid 2x5 -o preview.png
    """
    layout = options.take_layout(settings)
    plan = oddspot_zoo.preview(frames, target, layout, **options.given(settings))
    click.echo(f"Wrote {target}: {plan.views} from a {plan.frame} frame.")


@click.command()
@click.argument("good", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", "target", type=PATH, required=True, help="The model to write: .onnx or .xml.")
@options.recipe
@click.option("--defective", type=PATH, help="A few real defects to learn from. They need no masks.")
@click.option("--accepted", type=PATH, help="False rejects that a person has passed. Frames like them will pass.")
@options.false_reject_rate
@click.option("--smallest-defect", type=int, metavar="PIXELS", help="Choose the input size and tiles that catch it.")
@click.option("--mm-per-pixel", type=options.number, metavar="MM", help="The camera's scale, for defects' areas.")
@options.seed
@options.side
@options.backbones
@click.option("--checkpoint", type=PATH, help="A folder to keep the framework's own model in, for `export`.")
@click.option("--licence", help="The terms of your images, stored in the model.")
@options.layout
@click.option("--steps", type=int, help="EfficientAD: training steps.")
@click.option("--size", type=_SIZES, help="EfficientAD: small and medium are PDN-S and PDN-M.")
@click.option("--teacher", type=PATH, help="EfficientAD: a teacher's .safetensors or .pth file.")
@click.option("--photos", type=PATH, help="EfficientAD: natural photos for the penalty term.")
@click.option("--palette", help="ADM: auto, grey, rainbow or jet.")
@click.option("--i0", type=float, help="ADM: the open belt's level. By default it is estimated.")
@click.option("--maps", type=PATH, help="ADM: save a PNG of the learned absorption and thickness.")
def train(good: tuple[Path, ...], target: Path, **settings: Any) -> None:
    """Learn from one or more folders of good images and write one model file.

    \b
    Examples:
      oddspot train good/ -o cap.onnx
      oddspot train good/ -o blister.onnx --grid 2x5 --false-reject-rate 0.5%
      oddspot train good/ -o cap.onnx --defective escapes/ --accepted false-rejects/
      oddspot train good/ -o board.onnx --recipe fine --smallest-defect 8
    """
    start = time.perf_counter()
    layout = options.take_layout(settings)
    with output.progress_bars() as progress:
        trained = oddspot_zoo.train(good, target, layout=layout, progress=progress, **options.given(settings))
    _summarise(trained, time.perf_counter() - start)


@click.command()
@click.argument("photos", type=PATH)
@click.option("-o", "--output", "target", type=PATH, required=True, help="The .safetensors file to write.")
@click.option("--size", type=_SIZES, help="The network; small and medium are PDN-S and PDN-M.")
@click.option("--steps", type=int, help="Training steps.")
@click.option("--terms", help="The photos' terms, stored in the file.")
@options.seed
@options.backbones
def distil(photos: Path, target: Path, **settings: Any) -> None:
    """Make an EfficientAD teacher from a wide ResNet and natural photos.

    \b
    Example:
      oddspot distil photos/ -o teacher.safetensors
    """
    with output.progress_bars() as progress:
        explained = oddspot_zoo.distil(photos, target, progress=progress, **options.given(settings))
    click.echo(f"Wrote {target}. It explains {explained:.0%} of the variance of the wide ResNet's features.")


def _summarise(trained: Trained, seconds: float) -> None:
    info = trained.info
    engines = " and ".join(dict.fromkeys(difference.engine for difference in trained.parity))
    gap = max(difference.value for difference in trained.parity if difference.quantity == "scores")
    click.echo(
        f"Wrote {trained.path} in {seconds:.1f} s: {info.recipe}, from {trained.images} good images of {info.frame}.\n"
        f"Threshold {info.threshold}. Scores on {engines} match {trained.parity[0].reference} to {gap:.0e}."
    )
    for path, score in trained.odd_images:
        output.note(f"Looks defective (score {score:.2f}), so it was left out: {path}")
    for text in trained.notes:
        output.note(text)
    click.echo(f"It {info.challenge}.")
