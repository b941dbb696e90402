"""The command group, and how failures reach the user."""

import io
import os
import sys
from typing import Any

import click

from oddspot_cli import evaluating, exporting, models, scoring, training, zoo
from oddspot_cli.output import printable

INTERRUPTED = 130  # a shell's status for Ctrl-C


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except click.ClickException, click.exceptions.Exit, BrokenPipeError:
            raise  # click ends these quietly
        except (MemoryError, OSError) as error:
            raise click.ClickException(printable(str(error)) or "out of memory") from error
        except Exception as error:
            from oddspot.errors import OddspotError

            if isinstance(error, OddspotError):
                raise click.ClickException(printable(str(error))) from error
            raise

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the work, not of the alphabet


@click.group(
    cls=_Group,
    commands=[
        training.demo,
        training.preview,
        training.train,
        scoring.score,
        evaluating.evaluate,
        evaluating.compare,
        models.profile,
        models.info,
        models.threshold,
        models.verify,
        exporting.export,
        zoo.zoo,
        training.distil,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="oddspot", message="oddspot %(version)s")
def main() -> None:
    """Learn what a good part looks like from good images alone, and judge camera frames in milliseconds.

    \b
    Example:
      oddspot train good/ -o cap.onnx
      oddspot score cap.onnx frames/
    """
    # A stream that was closed before the start is None.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may not fit the terminal's encoding
