"""The INT8 options of `ads export`, and what it says about the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ads.base.errors import InputError
from ads.cli import options
from ads.cli.options import COUNT, FRACTION, POSITIVE, Number, require_extra
from ads.cli.terminal import say

if TYPE_CHECKING:
    from ads.base.progress import Progress
    from ads.datasets.label_choice import LabelChoice
    from ads.export.pipeline import Exported
    from ads.export.quantise.judge import Verdict
    from ads.export.quantise.run import Int8Request, Trainer
    from ads.spec.card import Quantisation

_POINTS = Number(0, 100)
_MIN_GAIN = 1.1

_OPTIONS: dict[str, dict[str, Any]] = {
    "target": {
        "type": options.choice("x86", "vnni", "arm", "tensorrt"),
        "default": "x86",
        "help": "Where INT8 will run. x86 is right on every CPU.",
    },
    "max_miou_drop": {
        "type": _POINTS,
        "default": 1.0,
        "metavar": "POINTS",
        "help": "The mIoU or AP that INT8 may cost.",
    },
    "max_class_drop": {
        "multiple": True,
        "metavar": "[CLASS=]POINTS",
        "help": "What it may cost any class, or a named one. Repeatable.  [default: 2]",
    },
    "max_float_share": {"type": FRACTION, "default": 0.5, "help": "The share of the work that may fall back to float."},
    "calibration_frames": {"type": COUNT, "default": 64, "help": "Frames to calibrate on, evenly spaced."},
    "qat_minutes": {"type": POSITIVE, "help": "Fine-tune for this long, if calibration misses the budget."},
}


int8_options = options.add_options(_OPTIONS)


def refuse_int8_options() -> None:
    options.refuse_given(_OPTIONS, "is an option of INT8. Add --int8, or leave it out.")


def int8_request(
    data: Path | None,
    choice: "LabelChoice",
    target: str,
    max_miou_drop: float,
    max_class_drop: Sequence[str],
    max_float_share: float,
    calibration_frames: int,
) -> "Int8Request":
    from ads.datasets.sources import open_train_and_val
    from ads.export.quantise.run import Int8Request
    from ads.export.quantise.targets import TARGETS
    from ads.spec.card import Budget

    if data is None:
        raise InputError("--int8 calibrates on real frames. Give a dataset, a folder of frames or a video as --data.")
    assert choice.model is not None
    spelling, limits = {name.lower(): name for name in choice.model.names}, {}
    for text in max_class_drop:
        name, _, points = (part.strip() for part in text.rpartition("="))
        try:
            limits[spelling.get(name.lower(), name)] = _POINTS.convert(points, None, None) / 100
        except click.BadParameter as error:
            raise InputError(f"--max-class-drop {text} is no budget. Write 2, or pedestrian=0.5.") from error
    budget = Budget(max_miou_drop / 100, limits.pop("", Budget.each_class), limits)
    request = Int8Request.spread(*open_train_and_val(data, choice), calibration_frames)
    return replace(
        request, target=TARGETS[target], budget=budget, max_float_share=max_float_share, on_attempt=show_attempt
    )


def trainer(data: Path, choice: "LabelChoice", minutes: float, progress: "Progress") -> "Trainer":
    require_extra("train")
    from ads.datasets.sources import open_train_and_val
    from ads.train.fine_tune import fine_tune

    frames = open_train_and_val(data, choice)[0]
    if frames.labels is None:
        raise InputError(f"--qat-minutes needs labels, and {data} has none. Give a dataset as --data.")
    return partial(fine_tune, frames=frames, minutes=minutes, progress=progress)


def show_attempt(stage: str, verdict: "Verdict") -> None:
    from ads.heads.confusion import mean_of

    line = f"INT8, {stage}: {mean_of(verdict.cost.measure)} {_change(verdict.cost.overall)}"
    if judged := {name: drop for name, drop in verdict.cost.classes.items() if drop is not None}:
        worst = max(judged, key=judged.__getitem__)
        line += f", worst class {worst} {_change(judged[worst])}"
    say(line + (", over budget" if verdict.share > 1 else ""), "dim")


def show_int8(exported: "Exported", made: "Quantisation") -> None:
    from ads.heads.confusion import mean_of
    from ads.runtimes.registry import installed_onnx_runtimes

    say(f"  Recipe: {made.target}, {made.weight_bits}-bit weights, {', '.join(made.recipe)}.")
    say(f"  In float: {', '.join(made.float_layers) or 'nothing'}.")
    measure = exported.files["int8"].card.measure
    against = "their labels" if made.judged_against == "labels" else "FP32's answers, since they have no labels"
    change = f"{mean_of(measure)} {_change(made.drop)}"
    say(f"  Change in {measure} points on {made.judged_frames} frames, against {against}: {change}")
    drops = made.class_drop
    if judged := [f"{name} {_change(drop)}" for name, drop in drops.items() if drop is not None]:
        say(f"    {', '.join(judged)}")
    if rare := [name for name, drop in drops.items() if drop is None]:
        say(f"    Too few labels to judge: {', '.join(rare)}.", "yellow")
    for installed in installed_onnx_runtimes():
        if installed.name not in made.integer_convolutions:
            say(f"  {installed.name}: not judged, since it would saturate on this processor.", "yellow")
    for runtime, (fp32_ms, int8_ms) in exported.int8_latency_ms.items():
        fused = f"{made.integer_convolutions[runtime]} of {made.convolutions} convolutions run as integers"
        gains = fp32_ms / int8_ms >= _MIN_GAIN
        speed = f"{fp32_ms / int8_ms:.1f} times as fast as" if gains else "INT8 is no faster than"
        say(
            f"  {runtime}: {fused}; {speed} FP32 on this machine ({int8_ms:.1f} ms against {fp32_ms:.1f}).",
            None if gains else "yellow",
        )


def _change(drop: float) -> str:
    return f"{-100 * drop:+.2f}"
