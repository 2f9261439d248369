"""`ads demo`."""

from pathlib import Path

import click

import ads
from ads.base.errors import CheckFailedError
from ads.cli.bench import show_report
from ads.cli.export import show_attempt
from ads.cli.export_summary import show_export
from ads.cli.options import PATH
from ads.cli.terminal import progress_bar, say, say_all
from ads.cli.train import show_validation


@click.command()
@click.option("-o", "--output", type=PATH, default="ads-demo", help="The folder for all that it makes.")
@click.option("--minutes", type=float, default=1.5, help="How long to train.")
def demo(output: Path, minutes: float) -> None:
    """Train, export and bench a tiny SegNet on synthetic scenes. Downloads nothing."""
    say("Training segnet-slim on synthetic road scenes. Scores on them say nothing about real roads.", "bold")
    with progress_bar() as progress:
        made = ads.run_demo(
            output, minutes=minutes, progress=progress, on_validation=show_validation, on_attempt=show_attempt
        )
    say("\nThe export", "bold")
    show_export(made.exported)
    say_all(made.exported.report.refusals.values(), "red")
    say("\nThe bench", "bold")
    show_report(made.report)
    say(f"\nThe masks are in {made.picture}, and the report in {made.report_path}.")
    if made.exported.report.refusals:
        raise CheckFailedError("INT8 missed its budget, as shown above. Train for longer with --minutes.")
    raise click.exceptions.Exit(made.report.exit_code)
