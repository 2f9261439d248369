"""`ads diff`."""

from typing import Any

import click

import ads
from ads.base.text import percent
from ads.cli.options import PATH, factory_option, labels_option, variant_option
from ads.cli.terminal import progress_bar, say, show_table, table

_RANKED = 10


@click.command()
@click.argument("model", type=PATH, metavar="DIR_OR_ONNX")
@click.option(
    "--runtime",
    multiple=True,
    required=True,
    metavar="NAME[:OPTIONS]",
    help="Once, to compare it with the reference. Twice, to compare the two.",
)
@variant_option
@click.option(
    "--data", type=PATH, help="An image; or frames, of which the first is used.  [default: a synthetic scene]"
)
@labels_option
@factory_option
def diff(**arguments: Any) -> None:
    """Find the first layer at which two runs of a model part. Exits with 1 if they do."""
    with progress_bar() as progress:
        found = ads.diff_model(**arguments, progress=progress)
    say(found.title)
    _show_layers(found)
    if found.precision != "fp32":
        ranked = table([f"where {found.precision} loses most"], ["error added"])
        for name, error in found.added_errors()[:_RANKED]:
            ranked.add_row(name, f"{error:.1e}")
        show_table(ranked)
    for name, parity in found.parity.items():
        head = f"head {name}: " if len(found.parity) > 1 else ""
        say(f"{head}{percent(parity.agreement)} of {parity.unit} agree.")
    if not found.parity:
        say("A side's scores hold NaN.")
    if not found.passed:
        elsewhere = "No one layer stands out. Look after the last convolution, or at a fused kernel, which taps undo."
        say(found.fault or elsewhere, "bold red")
        raise click.exceptions.Exit(1)
    say(f"None of {len(found.points) // 2} convolutions differs by more than rounding explains.", "bold green")


def _show_layers(found: "ads.Diff") -> None:
    listed = table(["convolution"], ["error of input", "of output", ""])
    for before, after in zip(found.points[::2], found.points[1::2], strict=True):
        cells = [before.layer, f"{before.error:.1e}", f"{after.error:.1e}"]
        if before.fault or after.fault:
            listed.add_row(*cells, "<- first", style="bold red")
        else:
            listed.add_row(*cells)
    show_table(listed)
