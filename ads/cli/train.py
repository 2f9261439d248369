"""`ads train`."""

import os
import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ads.base.errors import InputError
from ads.base.progress import silent
from ads.cli.options import (
    CHANNELS,
    COUNT,
    FILE,
    PATH,
    POSITIVE,
    SIZE,
    Number,
    choice,
    labels_option,
    network_options,
    require_extra,
)
from ads.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from ads.train.log import Record
    from ads.train.start import Start

_WEIGHT = Number(min=0)
_NOT_IN_THE_CARD = ("output", "overwrite", "resume")


@click.command()
@click.option("--model", metavar="NAME", help="One that `ads models` lists.")
@click.option("--backbone", metavar="NAME", help="A timm network.  [default: the model's]")
@click.option("--option", "options", multiple=True, metavar="KEY=N", help="A setting of the network.")
@click.option("--data", required=True, type=PATH, help="A labelled dataset.")
@labels_option
@click.option("-o", "--output", required=True, type=PATH, help="The folder for model.safetensors and the log.")
@click.option("--epochs", type=COUNT, help="Passes over the training frames.  [default: 100]")
@click.option("--minutes", type=POSITIVE, help="Train for this long instead, validation included.")
@click.option("--pretrained/--no-pretrained", default=True, help="Start a backbone from ImageNet weights.")
@click.option("--backbone-weights", type=FILE, help="A file of those weights, in place of the download.")
@click.option("--init", type=PATH, help="Start from this checkpoint. Its classes may differ.")
@click.option(
    "--prune",
    type=Number(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="First remove channels from --init, up to this share of its multiplications.",
)
@click.option(
    "--size", type=SIZE, metavar="WxH", help="What the network sees.  [default: the frames' size; 416x416 to detect]"
)
@click.option("--crop", type=SIZE, metavar="WxH", help="The size of the random crops.  [default: the model's]")
@click.option("--mean", type=CHANNELS, metavar="R,G,B", help="Of pixels scaled to 0..1.  [default: ImageNet's]")
@click.option("--std", type=CHANNELS, metavar="R,G,B", help="Likewise.")
@click.option("--batch-size", type=click.IntRange(min=2), default=4, help="Crops in one pass of one process.")
@click.option("--accumulate", type=COUNT, default=1, help="Passes in each step.")
@click.option("--optimizer", type=choice("adamw", "sgd"), default="adamw", help="SGD has a momentum of 0.9.")
@click.option("--lr", "learning_rate", type=POSITIVE, help="The peak rate.  [default: the model's; 0.01 for SGD]")
@click.option("--weight-decay", type=_WEIGHT, help="[default: 0.05; 0.0001 for SGD]")
@click.option("--schedule", type=choice("poly", "constant"), default="poly", help="poly warms up, then decays.")
@click.option("--augment/--no-augment", default=True, help="Vary scale, side and colour. Crops are always random.")
@click.option("--class-weights/--no-class-weights", default=True, help="Weigh rare classes more.")
@click.option("--dice-weight", type=_WEIGHT, default=0.0, help="Of the Dice loss, beside cross-entropy.")
@click.option("--aux-weight", type=_WEIGHT, default=0.4, help="Of each auxiliary head's loss.")
@click.option(
    "--fit-anchors/--no-fit-anchors", default=True, help="Fit a detector's anchors to the data, or take COCO's."
)
@click.option("--precision", type=choice("fp32", "bf16", "fp16"), help="[default: the fastest here]")
@click.option("--ipex", is_flag=True, help="Train on the CPU through ipex.optimize.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds weights and augmentation.")
@click.option("--resume", is_flag=True, help="Go on with an unfinished run of the same command, if there is one.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier run.")
def train(data: Path, labels: str | None, output: Path, resume: bool, overwrite: bool, **settings: Any) -> None:
    """Train a network, and keep its best checkpoint.

    For several GPUs or machines, run: torchrun --nproc-per-node N -m ads train ...
    """
    require_extra("train")
    if settings["prune"]:
        require_extra("prune")
    if resume and overwrite:
        raise InputError("Give --resume or --overwrite, not both.")
    from ads.datasets.label_choice import LabelChoice
    from ads.datasets.sources import open_dataset
    from ads.models import checkpoint, registry
    from ads.train import log, loop
    from ads.train.recipe import Recipe

    start = _start(*map(settings.pop, ("model", "backbone", "options", "pretrained", "backbone_weights", "init")))
    dataset = open_dataset(data, LabelChoice(labels, task=registry.ZOO[start.network.name].task))
    place = loop.Output(output, "resume" if resume else "overwrite" if overwrite else "refuse", _command())
    leads = os.environ.get("RANK", "0") == "0"
    with progress_bar() if leads else nullcontext(silent) as progress:
        shown = show_validation if leads else lambda record: None
        card = loop.train(start, dataset, place, Recipe(**settings), progress, shown)
    assert card.training is not None
    if leads:
        scores = {"mIoU": card.training.val_miou, "AP": card.training.val_ap}.items()
        score = next(
            (f"val {name} {value:.3f}" for name, value in scores if value is not None), "no val split to score"
        )
        say(f"Wrote {output / checkpoint.NAME}: {card.network}, {score}.")
        say(f"The log is in {output / log.TABLE_NAME}, and its plot in {output / log.PLOT_NAME}.")


def show_validation(state: "Record") -> None:
    line = f"{state.minutes:5.1f} min  epoch {state.epochs:6.1f}  loss {state.loss:.3f}"
    if state.accuracy is not None:
        line += "  val " + "  ".join(f"{name} {value:.3f}" for name, value in state.accuracy.summary().items())
    say(line + ("  saved" if state.kept else ""))


def _start(
    model: str | None,
    backbone: str | None,
    options: tuple[str, ...],
    pretrained: bool,
    weights: Path | None,
    init: Path | None,
) -> "Start":
    from ads.models import checkpoint, registry
    from ads.train.start import Start

    if weights is not None and (init or not pretrained):
        raise InputError("--backbone-weights goes with neither --init nor --no-pretrained. Leave one out.")
    init = init and checkpoint.locate(init)
    if model is not None:
        network = registry.describe(model.lower(), backbone, network_options(options))
        return Start(network, weights or pretrained, init)
    if init is None or backbone or options or (stored := checkpoint.read_card(init).network) is None:
        raise InputError(f"Name a network with --model, or give --init alone. Choose from: {', '.join(registry.ZOO)}.")
    registry.describe(stored.name)  # A Darknet network is not in the zoo.
    return Start(stored, pretrained, init)


def _command() -> str:
    """This command, for the card. The card travels, so each path is cut down to its last name."""
    context, processes = click.get_current_context(), os.environ.get("WORLD_SIZE", "1")
    words = (
        ["ads", "train"] if processes == "1" else ["torchrun", f"--nproc-per-node={processes}", "-m", "ads", "train"]
    )
    for option in context.command.params:
        assert option.name is not None
        if option.name in _NOT_IN_THE_CARD or context.get_parameter_source(option.name).name != "COMMANDLINE":  # type: ignore[union-attr]
            continue
        value = context.params[option.name]
        if isinstance(value, bool):
            words += option.opts if value else option.secondary_opts
            continue
        for each in value if option.multiple else [value]:
            is_path = isinstance(each, Path) or option.name == "labels"
            text = Path(each).resolve().name if is_path else ",".join(map(str, each)) if type(each) is tuple else each
            words += [option.opts[-1], str(text)]
    return shlex.join(words)
