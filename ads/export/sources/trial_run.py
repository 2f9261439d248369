"""What a user says about their model, and what is found out by running it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import InputError, NonFiniteError, first_line
from ads.datasets.class_file import read_model_classes
from ads.datasets.dataset import Frames
from ads.datasets.known import SCHEMES
from ads.datasets.label_choice import find_scheme
from ads.datasets.synthetic import Scenes
from ads.imaging.images import resize_frame, size_of
from ads.runtimes.source_graph import to_pixels
from ads.spec.card import IMAGENET_MEAN, IMAGENET_STD, Card, Input, Labels, Own, Size

_MAIN_OUTPUT = re.compile(r"out(put)?|logits?", re.IGNORECASE)
_STRIDES = (1, 8, 16, 32, 64, 128)
_MAX_STATISTIC = 2


@dataclass(frozen=True)
class Description:
    labels: Labels | None = None
    mean: tuple[float, float, float] | None = None
    """Like `std`: red first, for pixels scaled to 0..1. By default ImageNet's."""
    std: tuple[float, float, float] | None = None
    channels: Literal["rgb", "bgr"] | None = None
    output_name: str | None = None

    def __post_init__(self) -> None:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if values is not None and (len(values) != 3 or max(map(abs, values)) > _MAX_STATISTIC):
                raise InputError(f"The {name} is {values}. Give three values for pixels in 0..1: divide by 255.")
        if self.channels not in (None, "rgb", "bgr"):
            raise InputError(f"The channels are {self.channels!r}. Give rgb or bgr.")

    @property
    def classes(self) -> Labels:
        if self.labels is None:
            raise InputError("Name the model's classes with --labels: a file with one a line, or a scheme such as voc.")
        return self.labels

    def card(self, size: Size | None, frames: Frames | None) -> Card:
        if size is None and frames is None:
            raise InputError("Say what size of frame the network sees, with --size WxH.")
        spec = Input(size or size_of(frames[0].frame_bgr), channels=self.channels or "rgb")  # type: ignore[index]
        mean, std = spec.ordered(self.mean or IMAGENET_MEAN), spec.ordered(self.std or IMAGENET_STD)
        return Card(self.classes, Input(spec.size, channels=spec.channels, mean=mean, std=std))


def model_labels(name_or_file: str) -> Labels:
    if name_or_file.lower() in SCHEMES or not Path(name_or_file).is_file():
        return find_scheme(name_or_file).labels
    return read_model_classes(Path(name_or_file))


def try_out(
    card: Card,
    run: Callable[[NDArray[np.float32]], Mapping[str, NDArray[Any]]],
    output_name: str | None,
    source: Literal["torch", "onnx"],
) -> Card:
    """With how the model's answer is read, and with the least padding at which that answer lines up with the frame.

    At other sizes a network with skip connections fails, and one without rounds its output's size. Stretching that
    output back would move every edge.
    """
    size, errors, ran = card.input.size, [], []
    frame_bgr = resize_frame(Scenes(Size(480, 360), 1)[0].frame_bgr, size)
    for stride in sorted({size.rounded_up(each): each for each in reversed(_STRIDES)}.values()):
        spec = replace(card.input, stride=stride)
        try:
            outputs = run(to_pixels(frame_bgr, spec))
        except Exception as error:  # Anything may happen in a user's model.
            errors.append(error)
            continue
        own = _read_outputs(outputs, len(card.labels), output_name, source)
        ran.append(replace(card, input=spec, own=own))
        shape = outputs[own.output or ""].shape
        height, width = shape[1:3] if own.output_layout == "nhwc" else shape[-2:]
        if spec.padded_size == (width * (factor := spec.padded_size.width // width), height * factor):
            return ran[-1]
    if ran:  # As for a file that has one size, with corners aligned: 513 pixels in and 65 out.
        return ran[0]
    raise InputError(
        f"The model fails on a frame of {size} ({type(errors[0]).__name__}: {first_line(errors[0])}). "
        "It must take one float tensor of pixels. Check it, or --size."
    ) from errors[0]


def _read_outputs(
    outputs: Mapping[str, NDArray[Any]], classes: int, asked: str | None, source: Literal["torch", "onnx"]
) -> Own:
    """Which output holds the scores, and in what form."""
    listed = ", ".join(f"{name or 'one tensor'} ({array.dtype}, {array.shape})" for name, array in outputs.items())
    if asked is not None and asked not in outputs:
        raise InputError(f"The model has no output {asked!r}. It returns: {listed}.")
    layouts = {name: _layout(array, classes) for name, array in outputs.items() if asked in (None, name)}
    fitting = [name for name, layout in layouts.items() if layout]
    if not fitting:
        raise InputError(
            f"The model returns {listed}. For {classes} classes it must return floats of the shape (1, {classes}, H, W)"
            f"{' or (1, 1, H, W)' * (classes == 2)}, from before any argmax. Check --labels and --output-name."
        )
    main = fitting if len(fitting) == 1 else list(filter(_MAIN_OUTPUT.fullmatch, fitting))
    if len(main) != 1:
        raise InputError(f"Several outputs may be the scores: {', '.join(fitting)}. Choose one with --output-name.")
    scores, layout = outputs[main[0]], layouts[main[0]]
    assert layout is not None
    if not np.isfinite(scores).all():
        raise NonFiniteError("The model's scores hold NaN or infinity. Check its weights.")
    planes = scores[None] if scores.ndim == 3 else np.moveaxis(scores, -1, 1) if layout == "nhwc" else scores
    return Own(source, main[0], "probabilities" if _are_probabilities(planes) else "logits", output_layout=layout)


def _layout(array: NDArray[Any], classes: int) -> Literal["nchw", "nhwc"] | None:
    widths: Sequence[int] = (classes, 1) if classes == 2 else (classes,)
    if array.dtype.kind != "f" or array.ndim not in (3, 4) or len(array) != 1:
        return None
    if array.ndim == 3:
        return "nchw" if classes == 2 else None
    if array.shape[1] in widths and min(array.shape[2:]) > 1:
        return "nchw"
    return "nhwc" if array.shape[3] in widths and min(array.shape[1:3]) > 1 else None


def _are_probabilities(planes: NDArray[Any]) -> bool:
    """Read as logits, one channel from a sigmoid would make every pixel the second class."""
    in_range = planes.min() >= 0 and planes.max() <= 1 + 1e-5
    return bool(in_range and (planes.shape[1] == 1 or np.allclose(planes.sum(axis=1), 1, atol=1e-3)))
