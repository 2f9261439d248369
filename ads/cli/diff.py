"""`ads diff`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ads.base.errors import InputError
from ads.base.text import percent
from ads.cli.options import PATH, factory_option, labels_option
from ads.cli.terminal import progress_bar, say, show_table, table

if TYPE_CHECKING:
    from ads.measure.layer_diff import Diff

_RANKED = 10


@click.command()
@click.argument("model", type=PATH, metavar="DIR_OR_ONNX")
@click.option(
    "--runtime",
    "runtimes",
    multiple=True,
    required=True,
    metavar="NAME[:OPTIONS]",
    help="Once, to compare it with the reference. Twice, to compare the two.",
)
@click.option("--variant", metavar="NAME", help="fp32, fp16 or int8.  [default: the folder's most precise]")
@click.option(
    "--data", type=PATH, help="An image; or frames, of which the first is used.  [default: a synthetic scene]"
)
@labels_option
@factory_option
def diff(
    model: Path,
    runtimes: tuple[str, ...],
    variant: str | None,
    data: Path | None,
    labels: str | None,
    factory: str | None,
) -> None:
    """Find the first layer at which two runs of a model part. Exits with 1 if they do."""
    from ads.artifact.model_file import read_variant
    from ads.bench import diff as layers
    from ads.bench import limits
    from ads.bench.reference import choose_reference, runtime_of
    from ads.datasets.label_choice import LabelChoice
    from ads.datasets.sources import open_frames
    from ads.datasets.synthetic import Scenes
    from ads.measure.divergence import added_errors
    from ads.runtimes import registry
    from ads.runtimes.adapter import Settings
    from ads.runtimes.choice import Choice
    from ads.system.processor import thread_count

    if len(runtimes) > 2:
        raise InputError("A diff has two sides. Give --runtime once or twice.")
    file, threads = read_variant(model, variant).with_factory(factory), thread_count(None)
    choices = [Choice.parse(text, threads) for text in runtimes]
    sides = [layers.Side(file, registry.find(choice.name), choice.settings) for choice in choices]
    titles = list(map(str, choices))
    if len(sides) == 1:
        if isinstance(reference := choose_reference(file, None), str):
            raise InputError(f"There is no reference, since {reference}. Give a second --runtime.")
        sides.append(layers.Side(file, runtime_of(reference), Settings(threads)))
        titles.append(reference.description)
    choice = LabelChoice(labels, file.card.labels, task=file.card.task)
    sample = (Scenes(file.card.input.frame_size, 1) if data is None else open_frames(data, choice=choice))[0]
    with progress_bar() as progress:
        progress("Running both sides", 0.0)
        found = layers.diff(sides[0], sides[1], sample.frame_bgr)

    if not found.points:
        raise InputError(f"The two sides of {file.path} have no convolution in common. Compare them with `ads bench`.")
    say(f"{file.path} on {titles[0]}, against {titles[1]}, on {sample.name}")
    _show_layers(found)
    if found.precision != "fp32":
        ranked = table([f"where {found.precision} loses most"], ["error added"])
        for name, error in added_errors(found.points)[:_RANKED]:
            ranked.add_row(name, f"{error:.1e}")
        show_table(ranked)
    parity, limit = found.parity, limits.defaults(found.precision, task=file.card.task).min_frame_agreement
    say(f"{percent(parity.agreement)} of {parity.unit} agree." if parity else "A side's scores hold NaN.")
    if found.fault or parity is None or parity.agreement < limit:
        elsewhere = "No one layer stands out. Look after the last convolution, or at a fused kernel, which taps undo."
        say(found.fault or elsewhere, "bold red")
        raise click.exceptions.Exit(1)
    say(f"None of {len(found.points) // 2} convolutions differs by more than rounding explains.", "bold green")


def _show_layers(found: "Diff") -> None:
    listed = table(["convolution"], ["error of input", "of output", ""])
    for before, after in zip(found.points[::2], found.points[1::2], strict=True):
        first = before.fault or after.fault
        listed.add_row(
            before.layer,
            f"{before.error:.1e}",
            f"{after.error:.1e}",
            "<- first" if first else "",
            style="bold red" if first else None,
        )
    show_table(listed)
