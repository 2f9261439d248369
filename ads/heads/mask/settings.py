"""How a model's output is read as a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ads.base.arguments import as_list, one_of
from ads.base.errors import InputError
from ads.base.settings_file import known_name
from ads.heads.head import Array, MisfitError
from ads.spec.card import HeadCard
from ads.spec.kinds import MASK_KIND
from ads.spec.labels import Labels


@dataclass(frozen=True)
class MaskSettings:
    values: Literal["logits", "probabilities"] = "logits"
    layout: Literal["chw", "hwc"] = "chw"
    align_corners: bool = False
    """Scores at a lower resolution are upsampled from corner to corner, and not by the centres of their cells."""
    scenery: tuple[str, ...] | None = None
    """The classes that are not objects. By default, those with the usual names."""


def mask_card(labels: Labels) -> HeadCard:
    """Return the head of a network that gives plain logits, as those of the zoo do."""
    return HeadCard(MASK_KIND, labels).with_settings(MaskSettings())


def as_zoo_head(described: HeadCard) -> HeadCard:
    """Of a description, only the scenery applies to a network that is known to give plain logits."""
    if described.kind != MASK_KIND or described.outputs or described.settings.keys() - {"scenery"}:
        raise InputError("A state dict gives one mask of plain logits. Describe only its labels and its scenery.")
    return described.with_settings(described.settings_as(MaskSettings))


def configure_mask(head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
    """What the user leaves out stays out of the settings, for `recognise_mask` to find."""
    if len(head.labels) < 2:
        raise InputError("A mask needs at least 2 classes. Name the background too.")
    settings = dict(given)
    for key, choices in (("values", ["logits", "probabilities"]), ("layout", ["chw", "hwc"])):
        if key in given:
            settings[key] = one_of(key, given[key], choices)
    if not isinstance(given.get("align_corners", False), bool):
        raise InputError(f"align_corners is {given['align_corners']!r}. Write true or false.")
    if "scenery" in given:
        names = as_list(given["scenery"])
        settings["scenery"] = [
            known_name(str(name), head.labels.names, "class of this head", "scenery") for name in names
        ]
    return replace(head, settings=settings)


def recognise_mask(head: HeadCard, outputs: Sequence[Array]) -> HeadCard:
    classes = len(head.labels)
    layouts = _fitting_layouts(outputs[0], classes) if len(outputs) == 1 else []
    layouts = [layout for layout in layouts if head.settings.get("layout", layout) == layout]
    if not layouts:
        shapes = [f"(1, H, W, {classes})" if head.settings.get("layout") == "hwc" else f"(1, {classes}, H, W)"]
        if classes == 2:
            shapes.append("(1, 1, H, W)")
        raise MisfitError(
            f"For {classes} classes it must return floats of the shape {' or '.join(shapes)}, from before any argmax"
        )
    values = "probabilities" if _are_probabilities(as_planes(outputs[0], layouts[0])) else "logits"
    if head.settings.get("values") == "probabilities" and outputs[0].min() < 0:
        raise InputError('Its values are said to be probabilities, and some are negative. Write values = "logits".')
    found = replace(head, settings={"values": values, "layout": layouts[0], **head.settings})
    return found.with_settings(found.settings_as(MaskSettings))


def as_planes(scores: Array, layout: str) -> Array:
    """Return channels x height x width."""
    if scores.ndim == 3:
        return scores
    return scores[0].transpose(2, 0, 1) if layout == "hwc" else scores[0]


def _fitting_layouts(scores: Array, classes: int) -> list[str]:
    """One channel serves for two classes, and scores the second."""
    if scores.dtype.kind != "f" or scores.ndim not in (3, 4) or len(scores) != 1:
        return []
    if scores.ndim == 3:
        return ["chw"] if classes == 2 else []
    widths = (classes, 1) if classes == 2 else (classes,)
    layouts = []
    for layout in ("chw", "hwc"):
        channels, *sides = as_planes(scores, layout).shape
        if channels in widths and min(sides) > 1:
            layouts.append(layout)
    return layouts


def _are_probabilities(planes: Array) -> bool:
    """Read as logits, one channel from a sigmoid would make every pixel the second class."""
    in_range = planes.min() >= 0 and planes.max() <= 1 + 1e-5
    return bool(in_range and (len(planes) == 1 or np.allclose(planes.sum(axis=0), 1, atol=1e-3)))
