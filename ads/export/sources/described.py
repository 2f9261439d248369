"""Makes the card of a user's own model from what is stated about it. Nothing is guessed."""

from dataclasses import dataclass, replace

import numpy as np

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.datasets.synthetic import Scenes
from ads.export.data import ExportData
from ads.export.request import Request
from ads.export.sources.metadata import PREPROCESSOR_NAME, Metadata
from ads.heads.description import Description
from ads.heads.registry import find_kind
from ads.imaging.images import Frame, size_of
from ads.spec.card import Card, HeadCard
from ads.spec.frame import MAX_STATISTIC, Input, Size, in_numbers
from ads.spec.origin import Own
from ads.spec.stated_input import NORMALISATIONS, NORMALISATIONS_IN_WORDS, StatedInput

DESCRIBING_OPTIONS = ("describe", "normalisation", "mean", "std", "channels", "output_name", "decoder")

_NEEDED = ("mean", "std", "channels")


@dataclass(frozen=True)
class Described:
    card: Card
    frame_bgr: Frame
    """One to try the model on. It is the user's, if there is data."""
    notes: list[str]


def describe(request: Request, own: Own | None, metadata: Metadata, fixed_size: Size | None = None) -> Described:
    """Complete the user's description. The size is by default that of the first frame of data."""
    description = _with_names(request.description, metadata)
    heads = description.head_cards()
    _require_same_order(heads, metadata)
    data = ExportData.of(request, Card(heads, Input(Size(1, 1))), has_own_labels=False)
    first_bgr = None if data.choice.is_empty() else data.to_check()[0].frame_bgr
    size = description.input.size or fixed_size
    if size is None and first_bgr is None:
        raise InputError(f"Say what size of frame the network sees, with {option('size', 'WxH')}.")
    frame_bgr = Scenes(Size(480, 360), 1)[0].frame_bgr if first_bgr is None else first_bgr

    stated, notes = _stated_input(description.input, heads, own, metadata)
    if description is not request.description:
        notes.append("The classes: from the model's metadata.")
    if stated.resize != "letterbox" and (description.input.placement or description.input.fill is not None):
        raise InputError(f'{description.path}: placement and fill belong to a letterbox. Add resize = "letterbox".')
    if stated.channels == "grey":
        own = _as_grey(own, stated)
        stated = replace(stated, channels="rgb")
    spec = Input(**replace(stated, size=size or size_of(frame_bgr)).as_dict())
    spec = replace(spec, mean=spec.ordered(spec.mean), std=spec.ordered(spec.std))
    if max(spec.std) > MAX_STATISTIC:
        notes.append(
            f"The std {in_numbers(spec.ordered(spec.std))} divides pixels that run from 0 to 1. "
            "If it is meant for pixels up to 255, divide it by 255."
        )
    return Described(Card(heads, spec, own=own), frame_bgr, notes)


def _with_names(description: Description, metadata: Metadata) -> Description:
    """The model's own class names serve the one head that has none. With several heads, that must be of boxes."""
    unlabelled = [name for name, head in description.heads.items() if head.given_labels is None]
    if metadata.names is None or len(unlabelled) != 1:
        return description
    head = description.heads[unlabelled[0]]
    if len(description.heads) > 1 and "decoder" not in head.settings:
        return description
    return replace(description, heads={**description.heads, unlabelled[0]: replace(head, given_labels=metadata.names)})


def _require_same_order(heads: dict[str, HeadCard], metadata: Metadata) -> None:
    theirs = [name.lower() for name in metadata.names or ()]
    for head in heads.values():
        ours = [name.lower() for name in head.labels.names]
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise InputError(
                f"The model's metadata has the same classes in another order: {', '.join(theirs)}. "
                "List them in that order, or leave the labels out."
            )


def _stated_input(
    given: StatedInput, heads: dict[str, HeadCard], own: Own | None, metadata: Metadata
) -> tuple[StatedInput, list[str]]:
    """Return all that is stated, and notes on what the user did not state. The earlier origin wins."""
    families = [find_kind(head.kind).usual_input(head) for head in heads.values()]
    origins = {
        "the type of the model's input": _fixed_by_model(own, given),
        f"the model's {PREPROCESSOR_NAME}": metadata.input,
        "the decoder's family": _agreed([family for family in families if family.as_dict()]),
        "the config of its timm backbone": metadata.backbone_input,
    }
    stated = replace(given, mean=None, std=None) if own and own.input_type == "uint8" else given
    notes = []
    for origin, more in origins.items():
        taken = [key for key in _NEEDED if key in more.as_dict() and key not in stated.as_dict()]
        if taken:
            notes.append(f"The input's {', '.join(taken)}: from {origin}.")
        stated = stated.over(more)
    missing = [key for key in _NEEDED if key not in stated.as_dict()]
    if missing:
        raise InputError(_asking_for(missing))
    return stated, notes


def _agreed(families: list[StatedInput]) -> StatedInput:
    """Decoders of several families say nothing, unless they all say the same."""
    return families[0] if len(set(families)) == 1 else StatedInput()


def _fixed_by_model(own: Own | None, given: StatedInput) -> StatedInput:
    """One channel can only be grey, and uint8 can only be the pixels as they are."""
    if own is None:
        return StatedInput()
    if own.is_grey and given.channels not in (None, "grey"):
        raise InputError(f"The model takes 1 channel, not {given.channels}. Give {option('channels', 'grey')}.")
    fixed = StatedInput(channels="grey" if own.is_grey else None)
    if own.input_type != "uint8":
        return fixed
    if not _is_unit_or_raw(given):
        raise InputError("The model takes uint8, so it normalises the pixels itself. Leave out the mean and the std.")
    return fixed.over(NORMALISATIONS["raw"])


def _is_unit_or_raw(given: StatedInput) -> bool:
    """Users write either of the two to say that the pixels are not normalised."""
    stds = given.std or (1,)
    return not any(given.mean or ()) and (np.allclose(stds, 1) or np.allclose(stds, 1 / 255, rtol=0.01))


def _as_grey(own: Own | None, stated: StatedInput) -> Own:
    if own is None:
        raise InputError(f"The networks of the zoo take 3 channels. Give {option('channels', 'rgb')} or bgr.")
    if len(set(stated.mean or ())) > 1 or len(set(stated.std or ())) > 1:
        raise InputError(
            f"A grey input has one mean and one std. Give one number each as {option('mean')} and {option('std')}."
        )
    return replace(own, is_grey=True)


def _asking_for(missing: list[str]) -> str:
    message = (
        f"The model does not say which {' or '.join(missing)} it was trained with, and a wrong guess would go unseen."
    )
    if "mean" in missing or "std" in missing:
        message += (
            f" Give {option('mean')} and {option('std')}, or a usual set, as {option('normalisation', 'imagenet')}. "
            f"The sets are {NORMALISATIONS_IN_WORDS}. A model that normalises by itself takes unit or raw."
        )
    if "channels" in missing:
        message += (
            f" Give {option('channels', 'rgb')} if it was trained on frames as Pillow and torchvision read them, "
            f"or {option('channels', 'bgr')} if on OpenCV's."
        )
    return message
