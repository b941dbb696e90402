"""Options that several commands share."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oddspot_cli.output import progress_bars
from oddspot_zoo.recipes.table import RECIPES

if TYPE_CHECKING:
    from oddspot_export import Layout


AMBIGUOUS_SHARE = 0.1
PATH = click.Path(path_type=Path, readable=False)


def _choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def number(text: str) -> float:
    """With a decimal point or a decimal comma."""
    return float(text.replace(",", "."))


def share(text: str) -> float:
    digits = text.strip().removesuffix("%").strip()
    try:
        value = number(digits)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a share such as 0.01 or 1%") from None
    if "%" in text:
        return value / 100
    if value >= AMBIGUOUS_SHARE:  # nobody means to reject this many good parts without saying so
        as_share = f" or {100 * value:g}%" if value < 1 else ""
        raise click.BadParameter(f"{digits} is ambiguous: write {digits}%{as_share}")
    return value


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([,x] ?[0-9]{1,9})*", text):
        raise click.BadParameter(f"{text!r} is not a shape such as 1,3,224,224")
    return tuple(map(int, re.findall("[0-9]+", text)))


engine = click.option("--engine", type=_choice("onnxruntime", "openvino"), help="The inference engine.")
threads = click.option("--threads", default=1, show_default=True, help="Threads that work on one frame.")
recipe = click.option("--recipe", type=_choice(*RECIPES), default="fast", show_default=True, help="The method.")
side = click.option("--side", type=int, help="The network's input has about this many pixels squared.")
seed = click.option("--seed", default=0, show_default=True, help="Makes a run repeatable.")
backbones = click.option("--backbones", type=PATH, help="A folder with pretrained weights, for offline machines.")
source = click.option("--source", help="A catalogue: a folder, a URL or hf://OWNER/REPOSITORY. Or set ODDSPOT_ZOO.")
input_shape = click.option("--input-shape", type=_shape, metavar="N,C,H,W", help="For a model that leaves it open.")
false_reject_rate = click.option(
    "--false-reject-rate", type=share, metavar="SHARE", help="Good parts that may be rejected, as 0.005 or 0.5%."
)

_LAYOUT = {
    "grid": ("ROWSxCOLUMNS", "Divide the frame, or each region, into equal pockets."),
    "mask": ("IMAGE", "Ignore what is white in this image."),
    "ring": ("X,Y,INNER,OUTER", "Unwrap the ring between two radii."),
    "tile": ("PIXELS", "Inspect in overlapping tiles of this side."),
    "overlap": ("SHARE", "How far tiles overlap (0.25)."),
    "locate": ("yes|no", "Follow the part. By default only a long part that turns is followed."),
    "range": ("LOW,HIGH", "Keep only these grey levels."),
    "gamma": ("NUMBER", "Gamma correction."),
    "denoise": ("PIXELS", "Gaussian blur, in the network's pixels."),
    "binarise": ("yes|no", "Adaptive binarisation."),
}


def formats[F: Callable[..., Any]](*names: str) -> Callable[[F], F]:
    return click.option("--format", "style", type=_choice("table", *names), default="table", help="How to print.")


def layout[F: Callable[..., Any]](command: F) -> F:
    for name, (metavar, text) in reversed(_LAYOUT.items()):
        # `--locate` alone means yes.
        bare: dict[str, Any] = {"is_flag": False, "flag_value": "yes"} if metavar == "yes|no" else {}
        command = click.option(f"--{name}", metavar=metavar, help=text, **bare)(command)
    region = click.option("--region", multiple=True, metavar="[NAME=]X,Y,W,H", help="A rectangle; repeatable.")
    file = click.option("--layout", "layout_file", type=PATH, help="A region file. Flags override it.")
    return file(region(command))


def take_layout(options: dict[str, Any]) -> Layout:
    """Remove the options that `layout` added, and give what they describe."""
    from oddspot_export import read_layout

    settings = given({name: options.pop(name) for name in _LAYOUT})
    return read_layout(options.pop("layout_file"), options.pop("region"), **settings)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that the Python API's defaults are the only ones."""
    return {name: value for name, value in options.items() if value is not None}


def model_file(model: str) -> Path:
    """The file for a path or a zoo name."""
    if os.path.isfile(model):  # spares the zoo's import
        return Path(model)
    from oddspot_zoo import resolve

    with progress_bars() as progress:
        return resolve(model, progress=progress)
