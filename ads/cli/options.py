"""Option types that several commands share."""

import importlib.util
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ads.base.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from ads.spec.card import Size


_ALIASES = {"max_miou_drop": ("--max-ap-drop",)}


def _parse_size(text: str) -> "Size":
    from ads.spec.card import Size

    try:
        return Size.parse(text)
    except InputError as error:
        raise ValueError(str(error)) from error


class Number(click.FloatRange):
    """A range that also refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def _parse_channels(text: str) -> tuple[float, ...]:
    try:
        values = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise ValueError(f"{text!r} is not three numbers. Write, for example, 0.485,0.456,0.406.")
    return values * (3 // len(values))


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def add_options(options: Mapping[str, Mapping[str, Any]]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator for a group of options, given by their parameters' names."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name, settings in reversed(list(options.items())):
            command = click.option(_flag(name), *_ALIASES.get(name, ()), name, **settings)(command)
        return command

    return decorate


def refuse_given(names: Iterable[str], reason: str) -> None:
    for name in names:
        if click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"{_flag(name)} {reason}")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def network_options(texts: Iterable[str]) -> dict[str, int]:
    options = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not value.strip().isdecimal():
            raise InputError(f"{text!r} is not an option. Write a name and a number, such as output_stride=8.")
        options[key.strip().lower().replace("-", "_")] = int(value)
    return options


factory_option = click.option(
    "--factory", metavar="PKG.MODULE:NAME", help="Import your own module's code, to run it in PyTorch."
)
labels_option = click.option(
    "--labels",
    metavar="SCHEME_OR_FILE",
    help="A class file, or camvid, cityscapes, cityscapes-34 or voc.  [default: the dataset's own]",
)

CHANNELS = click.types.FuncParamType(_parse_channels)
SIZE = click.types.FuncParamType(_parse_size)
PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
COUNT = click.IntRange(min=1)
POSITIVE = Number(min=0, min_open=True)
FRACTION = Number(0, 1)
SHARE = Number(0, 1, min_open=True)

score_threshold_option = click.option(
    "--score-threshold", type=SHARE, help="The score that a detector's box must exceed.  [default: the card's, 0.25]"
)

EXTRAS = {
    "export": ("torch", "timm", "onnxscript", "safetensors", "neural_compressor", "torchao"),
    "train": ("torch", "timm", "accelerate", "matplotlib", "safetensors"),
    "prune": ("torch_pruning",),
}


def require_extra(extra: str) -> None:
    if missing := [name for name in EXTRAS[extra] if importlib.util.find_spec(name) is None]:
        raise UnavailableError(
            f"This command needs {', '.join(missing)}. In a clone of ads, run: pip install '.[{extra}]'"
        )
