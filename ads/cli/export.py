"""`ads export`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ads.base.errors import InputError
from ads.base.text import percent
from ads.cli import int8 as int8_cli
from ads.cli import tune as tune_cli
from ads.cli.export_sources import open_source, own_model_options
from ads.cli.options import FRACTION, PATH, SHARE, SIZE, labels_option, score_threshold_option
from ads.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from ads.export.pipeline import Exported
    from ads.spec.card import Size


@click.command()
@click.argument("source")
@click.option("-o", "--output", required=True, type=PATH, help="The folder for the ONNX files.")
@click.option("--size", type=SIZE, metavar="WxH", help="What the network sees.  [default: as trained]")
@click.option("--camera", type=SIZE, metavar="WxH", help="Take frames of this size, and resize in the graph.")
@click.option("--scores", is_flag=True, help="Also return each class's probability, and the winner's.")
@click.option("--data", type=PATH, help="Frames to check and calibrate on: a dataset, a folder or a video.")
@labels_option
@click.option("--min-agreement", type=FRACTION, default=0.999, help="The share of pixels that must match.")
@click.option("--nms/--no-nms", default=True, help="Put a detector's suppression in the graph, or leave it to predict.")
@click.option("--nms-iou", type=SHARE, help="The overlap above which a box is suppressed.  [default: 0.45]")
@score_threshold_option
@click.option("--fp16", is_flag=True, help="Also write fp16.onnx, for GPUs.")
@click.option("--int8", is_flag=True, help="Also write int8.onnx, within an accuracy budget. Needs --data.")
@click.option("--tune", is_flag=True, help="Time equivalent forms of the graph here, and keep the fastest.")
@tune_cli.tune_options
@int8_cli.int8_options
@own_model_options
def export(
    source: str,
    output: Path,
    size: "Size | None",
    camera: "Size | None",
    scores: bool,
    data: Path | None,
    labels: str | None,
    min_agreement: float,
    nms: bool,
    nms_iou: float | None,
    score_threshold: float | None,
    fp16: bool,
    int8: bool,
    qat_minutes: float | None,
    tune: bool,
    runtime: str | None,
    threads: int | None,
    **settings: Any,
) -> None:
    """Write a model as fp32.onnx, after checking it against the original.

    \b
    SOURCE is one of:
      model.safetensors, or the folder that `ads train` wrote it to
      pkg.module:factory, with --weights FILE and --labels
      FILE.pth, with --model NAME
      theirs.onnx, with --labels
      a Darknet net.cfg, with --weights FILE and --labels
      an export folder or one of its files, with --tune
    """
    if output.suffix.lower() == ".onnx" and not output.is_dir():
        raise InputError(f"-o names the folder for fp32.onnx, not a file. Try -o {output.with_suffix('')}")
    if not int8:
        int8_cli.refuse_int8_options()
    tuning = tune_cli.tune_request(tune, runtime, threads)
    opened = open_source(source, labels, settings, tune)

    from ads.datasets.label_choice import LabelChoice
    from ads.datasets.sources import open_frames
    from ads.export.pipeline import Request

    # For a user's own model, --labels names the model's classes. A dataset that has its own keeps them.
    choice = LabelChoice(None, opened.labels, labels) if opened.is_own else LabelChoice(labels, opened.labels)
    choice = replace(choice, task=opened.task)
    frames = None if data is None else open_frames(data, choice=choice)
    quantised = int8_cli.int8_request(data, choice, **settings) if int8 else None
    with progress_bar() as progress:
        trainer = int8_cli.trainer(data, choice, qat_minutes, progress) if data and qat_minutes else None
        request = Request(
            size, camera, scores, frames, min_agreement, fp16, quantised, trainer, nms, nms_iou, score_threshold, tuning
        )
        exported = opened.export(output, request, progress)
    show_export(exported)
    if opened.is_own and opened.task == "segmentation":
        _show_reading(exported)
    if exported.refusals:
        raise exported.refusals[0]


def _show_reading(exported: "Exported") -> None:
    """Parity cannot tell a wrong description, since the reference is given the same one. Labels can."""
    from ads.measure.channel_order import miou_in_both_orders

    file = exported.files["fp32"]
    spec, own = file.card.input, file.card.own
    mean, std = (",".join(f"{value:g}" for value in spec.ordered(each)) for each in (spec.mean, spec.std))
    padded = f", padded to {spec.padded_size}" * (spec.padded_size != spec.size)
    say(f"Input: --size {spec.size} --channels {spec.channels} --mean {mean} --std {std}{padded}.")
    if own is not None:
        say(f"Output: {own.output or 'its one tensor'}, read as {own.values}.")
    if exported.frames.labels is None:
        say("Check that input: only labelled --data can show whether it is what the model was trained on.", "yellow")
        return
    ours, swapped = miou_in_both_orders(file, exported.frames)
    say(f"mIoU on those frames: {ours:.3f}, and {swapped:.3f} with red and blue swapped.")
    if swapped > ours:
        say(f"The model may want --channels {spec.channels[::-1]}.", "bold yellow")


def show_export(exported: "Exported") -> None:
    for variant, file in exported.files.items():
        card, parities = file.card, exported.parity.get(variant, {})
        say(f"Wrote {file.path}: {card.title}, {card.input.frame_size}, {len(file.content) / 1e6:.1f} MB.")
        if card.tuning is not None:
            tune_cli.show_tuning(card.tuning)
        if card.quantisation is not None:
            int8_cli.show_int8(exported, card.quantisation)
        if parities:
            frames, unit = exported.frames, next(iter(parities.values())).unit
            say(f"  {unit.title()} that agree with {exported.oracle}, on {len(frames)} frames of {frames.description}:")
        for runtime, parity in parities.items():
            say(f"    {runtime}: {percent(parity.agreement)}, worst frame {percent(parity.worst_frame_agreement)}")
        if trivial := next(filter(None, (parity.trivial for parity in parities.values())), None):
            say(f"  The original {trivial} on these frames, so that proves little.", "yellow")
        if variant == "fp16" and parities:
            say("  The CPU computed that in FP32. Check FP16 arithmetic with `ads bench` on the GPU.", "yellow")
    origin = next(iter(exported.files.values())).card.training
    for credit in origin.credits if origin else ():
        say(f"Trained on {credit}")
    for path in exported.set_aside:
        say(f"Renamed an earlier file to {path}, since it does not belong with this export.", "yellow")
    for refusal in exported.refusals[1:]:
        say(str(refusal), "red")
