"""Completes the description of a user's own model, by running it once."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ads.artifact.tensors import Outputs
from ads.base.arguments import option
from ads.base.errors import InputError, NonFiniteError, first_line
from ads.datasets.synthetic import Scenes
from ads.export.data import ExportData
from ads.export.request import Request
from ads.heads.head import MisfitError
from ads.heads.registry import find_kind, heads_of
from ads.imaging.images import resize_frame, size_of
from ads.runtimes.source_graph import to_pixels
from ads.spec.card import Card, HeadCard
from ads.spec.frame import Input, Size

DESCRIBING_OPTIONS = ("describe", "mean", "std", "channels", "output_name")

_MAIN_OUTPUT = re.compile(r"out(put)?|logits?", re.IGNORECASE)
_STRIDES = (1, 8, 16, 32, 64, 128)


def described_card(request: Request, fixed_size: Size | None = None) -> Card:
    """Return the card as far as the user has described it. Its size is by default that of the first frame of data."""
    description = request.description
    heads = description.head_cards()
    size = description.size or fixed_size
    if size is not None:
        return Card(heads, description.input_at(size))
    data = ExportData.of(request, Card(heads, Input(Size(1, 1))), has_own_labels=False)
    if data.choice.is_empty():
        raise InputError(f"Say what size of frame the network sees, with {option('size', 'WxH')}.")
    return Card(heads, description.input_at(size_of(data.to_check()[0].frame_bgr)))


def try_out(card: Card, run: Callable[[NDArray[np.float32]], Outputs], file: Path | None) -> tuple[Card, list[str]]:
    """Find how each head is read, and the least padding at which they all line up with the frame.

    At other sizes a network with skip connections fails, and one without rounds its output's size. `file` is the
    description, for messages. Returns the card, and a note for each output that no head reads.
    """
    size = card.input.size
    frame_bgr = resize_frame(Scenes(Size(480, 360), 1)[0].frame_bgr, size)
    errors = []
    first_that_ran = None
    least_strides = {size.rounded_up(stride): stride for stride in reversed(_STRIDES)}
    for stride in sorted(least_strides.values()):
        spec = replace(card.input, stride=stride)
        try:
            outputs = run(to_pixels(frame_bgr, spec))
        except Exception as error:  # Anything may happen in a user's model.
            errors.append(error)
            continue
        found = replace(card, input=spec, heads=_read_heads(card.heads, outputs, file))
        read = {name for head in found.heads.values() for name in head.outputs}
        notes = [f"No head reads the output {name}, so it is left out." for name in outputs if name not in read]
        if all(head.lines_up([outputs[name] for name in head.head_card.outputs]) for head in heads_of(found).values()):
            return found, notes
        first_that_ran = first_that_ran or (found, notes)
    if first_that_ran:  # As for a file that has one size, with corners aligned: 513 pixels in and 65 out.
        return first_that_ran
    raise InputError(
        f"The model fails on a frame of {size} ({type(errors[0]).__name__}: {first_line(errors[0])}). "
        f"It must take one float tensor of pixels. Check it, or {option('size')}."
    ) from errors[0]


def _read_heads(heads: Mapping[str, HeadCard], outputs: Outputs, file: Path | None) -> dict[str, HeadCard]:
    named = {output for head in heads.values() for output in head.outputs}
    unnamed = [output for output in outputs if output not in named]
    found: dict[str, HeadCard] = {}
    for name, head in heads.items():
        try:
            found[name] = _read_head(head, outputs, unnamed, file)
        except InputError as error:
            if file is None:
                raise
            raise InputError(f"{file}, [heads.{name}]: {error}") from error
        if not all(np.isfinite(outputs[output]).all() for output in found[name].outputs):
            raise NonFiniteError("The model's scores hold NaN or infinity. Check its weights.")
    for output, readers in Counter(output for head in found.values() for output in head.outputs).items():
        if readers > 1:
            raise InputError(
                f"{file}: {readers} heads would read {output or 'one tensor'}. {_listing(outputs)} Give each its own."
            )
    return found


def _read_head(head: HeadCard, outputs: Outputs, unnamed: Sequence[str], file: Path | None) -> HeadCard:
    """A head that names no output takes the one that fits, or among several the one with a usual name."""
    labels_key, output_key = (option("labels"), option("output_name")) if file is None else ("`labels`", "`output`")
    for name in head.outputs:
        if name not in outputs:
            raise InputError(f"The model has no output {name!r}. {_listing(outputs)}")
    fitting = []
    misfit = "No output is left for it"
    for names in [head.outputs] if head.outputs else [(name,) for name in unnamed]:
        try:
            fitting.append(
                find_kind(head.kind).recognise(replace(head, outputs=names), [outputs[each] for each in names])
            )
        except MisfitError as error:
            misfit = str(error)
    if not fitting:
        raise InputError(f"{_listing(outputs)} {misfit}. Check {labels_key} and {output_key}.")
    chosen = fitting if len(fitting) == 1 else [each for each in fitting if _MAIN_OUTPUT.fullmatch(each.outputs[0])]
    if len(chosen) != 1:
        candidates = ", ".join(each.outputs[0] for each in fitting)
        raise InputError(f"Several outputs may be the scores: {candidates}. Choose one with {output_key}.")
    return chosen[0]


def _listing(outputs: Outputs) -> str:
    listed = ", ".join(f"{name or 'one tensor'} ({array.dtype}, {array.shape})" for name, array in outputs.items())
    return f"The model returns {listed or 'no tensor'}."
