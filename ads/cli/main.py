"""The `ads` command. Exit codes: 0 passed, 1 a check failed, 2 could not run or could not tell."""

import io
import os
import sys
from typing import Any

import click

from ads.base.arguments import named_as_flags
from ads.base.errors import AdsError, CheckFailedError, NonFiniteError, first_line
from ads.cli.bench import bench
from ads.cli.compare import compare
from ads.cli.data import data
from ads.cli.demo import demo
from ads.cli.diff import diff
from ads.cli.doctor import doctor
from ads.cli.export import export
from ads.cli.info import info
from ads.cli.models import models
from ads.cli.predict import predict
from ads.cli.signals import on_termination
from ads.cli.train import train
from ads.system.garbage import skip_collection_at_exit


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            # Leaving by `sys.exit` removes the drafts.
            with named_as_flags(), on_termination(lambda number: sys.exit(128 + number)):
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except Exception as error:
            if os.environ.get("ADS_DEBUG"):
                raise
            click.echo(f"Error: {_explain(error)}", err=True)
            # Python's own code for a crash is 1, which CI would read as a failed check.
            ctx.exit(1 if isinstance(error, CheckFailedError | NonFiniteError) else 2)


def _explain(error: Exception) -> str:
    if isinstance(error, AdsError | OSError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {first_line(error)}. Set ADS_DEBUG=1 to see where."


@click.group(
    cls=_Commands,
    commands=[demo, data, models, train, export, info, bench, compare, diff, predict, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(package_name="ads-toolchain")
def main() -> None:
    """Take a driving-perception model from PyTorch to the vehicle, and prove it is still the same model.

    Start with `ads demo`. Exit codes: 0 passed, 1 a check failed, 2 could not run or could not tell.
    """
    # OpenCV would print its own complaints beside our one message.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # A log may lack a class name's letters, as on Windows. Python already treats stderr in this way.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    skip_collection_at_exit()
