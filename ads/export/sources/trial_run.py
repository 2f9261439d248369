"""Finds out how each head of a user's own model is read, by running the model."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ads.artifact.tensors import Outputs
from ads.base.arguments import option
from ads.base.errors import InputError, NonFiniteError, first_line
from ads.export.sources.described import Described
from ads.heads.head import AmbiguousError, MisfitError, Trial
from ads.heads.registry import find_kind, heads_of
from ads.imaging.images import fit_frame
from ads.runtimes.source_graph import to_pixels
from ads.spec.card import Card, HeadCard
from ads.spec.frame import Size

RunModel = Callable[[NDArray[np.float32]], Outputs]
"""Takes 1 x 3 x H x W normalised pixels."""

_MAIN_OUTPUT = re.compile(r"out(put)?0?|logits?", re.IGNORECASE)
_STRIDES = (1, 8, 16, 32, 64, 128)
_EXTREME_GAIN = 25


@dataclass(frozen=True)
class _Runs:
    """All that the model returned at one size."""

    outputs: Outputs
    extreme: Outputs
    size: Size

    def trial(self, names: tuple[str, ...]) -> Trial:
        return Trial([self.outputs[name] for name in names], [self.extreme[name] for name in names], names, self.size)

    def listing(self) -> str:
        arrays = self.outputs.items()
        listed = ", ".join(f"{name or 'one tensor'} ({array.dtype}, {array.shape})" for name, array in arrays)
        return f"The model returns {listed or 'no tensor'}."


def try_out(described: Described, run: RunModel, file: Path | None) -> tuple[Card, list[str]]:
    """Find how each head is read, and the least padding at which they all line up with the frame.

    At other sizes a network with skip connections fails, and one without rounds its output's size. `file` is the
    description, for messages. Returns the card, and the notes.
    """
    card = described.card
    size = card.input.size
    frame_bgr = fit_frame(described.frame_bgr, card.input)
    errors = []
    attempts = []
    for stride in _strides_to_try(size):
        spec = replace(card.input, stride=stride)
        pixels = to_pixels(frame_bgr, spec)
        try:
            runs = _Runs(run(pixels), run(_EXTREME_GAIN * (pixels - pixels.mean())), spec.padded_size)
        except Exception as error:  # Anything may happen in a user's model.
            errors.append(error)
            continue
        found = replace(card, input=spec, heads=_read_heads(card.heads, runs, file))
        if all(head.lines_up(runs.trial(head.head_card.outputs).outputs) for head in heads_of(found).values()):
            return found, [*described.notes, *_unread(found, runs)]
        attempts.append((found, runs))
    if not attempts:
        raise InputError(
            f"The model fails on a frame of {size} ({type(errors[0]).__name__}: {first_line(errors[0])}). "
            f"It must take one tensor of pixels. Check it, {option('size')} and {option('channels')}."
        ) from errors[0]
    found, runs = attempts[0]
    for name, head in heads_of(found).items():
        outputs = runs.trial(head.head_card.outputs).outputs
        if not head.lines_up(outputs):
            with _about_head(name, file):
                head.accept_misalignment(card.heads[name], outputs)
    return found, [*described.notes, *_unread(found, runs)]


def _strides_to_try(size: Size) -> list[int]:
    """Return the least stride for each padded size."""
    by_size: dict[Size, int] = {}
    for stride in _STRIDES:
        by_size.setdefault(size.rounded_up(stride), stride)
    return list(by_size.values())


def _unread(card: Card, runs: _Runs) -> list[str]:
    read = {name for head in card.heads.values() for name in head.outputs}
    return [f"No head reads the output {name}, so it is left out." for name in runs.outputs if name not in read]


@contextmanager
def _about_head(name: str, file: Path | None) -> Iterator[None]:
    """Make an error say where the head's keys are written."""
    try:
        yield
    except InputError as error:
        if file is not None:
            raise InputError(f"{file}, [heads.{name}]: {error}") from error
        if isinstance(error, AmbiguousError):
            where = f"Put that line under [heads.{name}] in a TOML file, and give the file as {option('describe')}."
            raise InputError(f"{error} {where}") from error
        raise


def _read_heads(heads: Mapping[str, HeadCard], runs: _Runs, file: Path | None) -> dict[str, HeadCard]:
    named = {output for head in heads.values() for output in head.outputs}
    unnamed = {name: array for name, array in runs.outputs.items() if name not in named}
    found: dict[str, HeadCard] = {}
    for name, head in heads.items():
        with _about_head(name, file):
            found[name] = _read_head(head, runs, unnamed, file)
    for output, readers in Counter(output for head in found.values() for output in head.outputs).items():
        if readers > 1:
            raise InputError(
                f"{file}: {readers} heads would read {output or 'one tensor'}. {runs.listing()} Give each its own."
            )
    return found


def _read_head(head: HeadCard, runs: _Runs, unnamed: Outputs, file: Path | None) -> HeadCard:
    """A head that names no output takes the one that fits, or among several the one with a usual name."""
    labels_key, output_key = (option("labels"), option("output_name")) if file is None else ("`labels`", "`output`")
    for name in head.outputs:
        if name not in runs.outputs:
            raise InputError(f"The model has no output {name!r}. {runs.listing()}")
    kind = find_kind(head.kind)
    fitting: dict[tuple[str, ...], HeadCard | AmbiguousError] = {}
    misfits: dict[tuple[str, ...], MisfitError] = {(): MisfitError("No output is left for it", fits_in_shape=False)}
    for names in [head.outputs] if head.outputs else kind.candidates(unnamed):
        trial = runs.trial(names)
        try:
            fitting[names] = kind.recognise(replace(head, outputs=names), trial)
        except AmbiguousError as error:
            fitting[names] = error
        except MisfitError as error:
            misfits[names] = error
    if not fitting:
        nearest = next((names for names in misfits if misfits[names].fits_in_shape), list(misfits)[-1])
        misfit = misfits[nearest]
        _require_finite(runs.trial(nearest))
        raise InputError(f"{runs.listing()} {misfit}. {_other_kind(head, runs)}Check {labels_key} and {output_key}.")
    chosen = list(fitting) if len(fitting) == 1 else [names for names in fitting if _MAIN_OUTPUT.fullmatch(names[0])]
    if len(chosen) != 1:
        candidates = ", ".join(_as_typed(names, file) for names in fitting)
        raise InputError(f"Several outputs may be the scores: {candidates}. Choose one with {output_key}.")
    _require_finite(runs.trial(chosen[0]))
    found = fitting[chosen[0]]
    if isinstance(found, AmbiguousError):
        raise found
    return found


def _as_typed(names: tuple[str, ...], file: Path | None) -> str:
    """Write a set of outputs as an option takes it, or as a description does."""
    if len(names) == 1:
        return names[0]
    return f'"{",".join(names)}"' if file is None else json.dumps(names)


def _require_finite(trial: Trial) -> None:
    if not all(np.isfinite(output).all() for output in trial.outputs):
        raise NonFiniteError("The model's scores hold NaN or infinity. Check its weights.")


def _other_kind(head: HeadCard, runs: _Runs) -> str:
    """A head is a mask unless it has a decoder, which a user who brings a detector may not know."""
    if "decoder" in head.settings or any(array.ndim > 3 for array in runs.outputs.values()):
        return ""
    return f"If it is a detector, name its family with {option('decoder')}. "
