"""Finds out how an output of a user's model is read as a mask. What could be read in two ways is an error."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ads.base.errors import InputError
from ads.heads.head import AmbiguousError, Array, MisfitError, Trial
from ads.heads.mask.settings import MaskSettings, as_planes
from ads.imaging.images import IGNORE
from ads.spec.card import HeadCard
from ads.spec.frame import Size

_MAX_DISTORTION = 2.5  # Between the shapes of a plane and of the input.
_FLAT_STRIDES = (1, 2, 4, 8, 16, 32)
_ALIGNED_STRIDES = {2, 4, 8, 16, 32}
_SLACK = 0.05  # FP16 and quantised probabilities do not quite sum to 1.


class _Shape(NamedTuple):
    """One way to read an output as planes."""

    layout: str
    grid: tuple[int, int] | None


def recognise_mask(head: HeadCard, trial: Trial) -> HeadCard:
    """What the user has stated is checked, and the rest is found."""
    classes = len(head.labels)
    stated = head.settings
    shape = _shape_of(trial, classes, stated)
    planes, extreme = (as_planes(each[0], *shape) for each in (trial.outputs, trial.extreme))
    _require_upright(planes, trial.size)
    values = _values_of(planes, extreme, classes, stated.get("values"))
    found = {"layout": shape.layout, "grid": shape.grid, "align_corners": _has_aligned_corners(planes, trial.size)}
    if values == "ids":
        found["align_corners"] = False
    head = replace(head, settings={**found, **stated, "values": values})
    return head.with_settings(head.settings_as(MaskSettings))


def _shape_of(trial: Trial, classes: int, stated: dict[str, Any]) -> _Shape:
    output = trial.outputs[0]
    shapes = []
    if len(trial.outputs) == 1 and output.size:
        for shape in _possible_shapes(output, trial.size):
            planes = as_planes(output, *shape)
            fits_layout = len(planes) == 1 or stated.get("layout", shape.layout) == shape.layout
            if fits_layout and _is_like_input(planes, trial.size) and _has_fitting_channels(planes, classes, stated):
                shapes.append(shape)
    if not shapes:
        scores = f"(1, H, W, {classes})" if stated.get("layout") == "hwc" else f"(1, {classes}, H, W)"
        if classes == 2:
            scores += " or (1, 1, H, W)"
        needs = f"For {classes} classes it must return floats of the shape {scores}, or class ids of (1, H, W)"
        raise MisfitError(needs, fits_in_shape=False)
    # A flat output of 2 classes also has as many numbers as one plane at twice the stride may have.
    whole = [shape for shape in shapes if len(as_planes(output, *shape)) == classes]
    if len(whole) > 1:
        raise AmbiguousError(
            f"The classes may be the first or the last axis of the shape {output.shape}. "
            'Write layout = "chw" for the first, or layout = "hwc" for the last.'
        )
    return (whole or shapes)[0]


def _possible_shapes(output: Array, size: Size) -> list[_Shape]:
    sides = output.shape[1:] if output.ndim > 1 and len(output) == 1 else output.shape
    shapes = []
    if len(sides) == 3 and output.ndim == 4:
        shapes += [_Shape("chw", None), _Shape("hwc", None)]
    elif len(sides) == 3:
        shapes += [_Shape("chw", (sides[1], sides[2])), _Shape("hwc", (sides[0], sides[1]))]
    elif len(sides) == 2:
        shapes.append(_Shape("chw", None if output.ndim == 3 else (sides[0], sides[1])))
    if 1 <= len(sides) <= 2:
        for stride in _FLAT_STRIDES:
            grid = (math.ceil(size.height / stride), math.ceil(size.width / stride))
            if sides[0] == math.prod(grid):
                shapes.append(_Shape("hwc", grid))
            if len(sides) == 2 and sides[1] == math.prod(grid):
                shapes.append(_Shape("chw", grid))
    return list(dict.fromkeys(shapes))


def _is_like_input(planes: Array, size: Size) -> bool:
    """A list of pixels is no plane, though it has rows and columns too."""
    _, height, width = planes.shape
    distortion = (width / size.width) / (height / size.height)
    return min(height, width) > 1 and 1 / _MAX_DISTORTION <= distortion <= _MAX_DISTORTION


def _require_upright(planes: Array, size: Size) -> None:
    _, height, width = planes.shape
    if (width - height) * (size.width - size.height) < 0 and math.isclose(
        width / height, size.height / size.width, rel_tol=_SLACK
    ):
        raise MisfitError(
            f"Its planes are {Size(width, height)} for an input of {size}, so their width and height are swapped. "
            "Transpose them in the model"
        )


def _has_fitting_channels(planes: Array, classes: int, stated: dict[str, Any]) -> bool:
    """One channel holds class ids, or serves for two classes and scores the second."""
    if stated.get("values") == "ids":
        return len(planes) == 1
    if len(planes) == 1:
        return classes == 2 or ("values" not in stated and _are_whole(planes))
    return len(planes) == classes and planes.dtype.kind == "f"


def _values_of(planes: Array, extreme: Array, classes: int, stated: str | None) -> str:
    is_lone = len(planes) == 1
    seem_ids = is_lone and _are_whole(planes) and (classes > 2 or _are_whole(extreme))
    if stated == "ids" or (stated is None and seem_ids):
        _require_ids(np.append(planes, extreme[np.isfinite(extreme)]), classes, stated)
        return "ids"
    if stated in ("probabilities", "sigmoids") and not _are_fractions(planes):
        advice = "logits" if stated == "probabilities" else "sigmoid-logits"
        raise InputError(
            f'Its values are said to be {stated}, and some are not from 0 to 1. Write values = "{advice}".'
        )
    are_bounded = _are_fractions(planes) and _are_fractions(extreme)
    if stated == "sigmoid-logits" and are_bounded:
        raise InputError('Its values all run from 0 to 1, so it has applied the sigmoids. Write values = "sigmoids".')
    if stated is not None:
        alike = {"sigmoids": "probabilities", "sigmoid-logits": "logits"}
        return alike.get(stated, stated) if is_lone else stated
    if not are_bounded:
        return "logits"
    if is_lone or np.allclose(planes.sum(axis=0), 1, atol=_SLACK):
        return "probabilities"
    raise AmbiguousError(
        "Its values run from 0 to 1 and do not sum to 1, so they may be independent sigmoids, or logits. "
        'Write values = "sigmoids" if a pixel has no class unless one is over 0.5, '
        'or values = "logits" if the largest always wins.'
    )


def _require_ids(ids: Array, classes: int, stated: str | None) -> None:
    if not _are_whole(ids) or ids.min() < 0:
        raise MisfitError("Its class ids must be whole numbers from 0 up")
    largest = ids[ids != IGNORE].max(initial=0)
    if largest >= classes:
        raise MisfitError(f"It gives the class id {largest:g}, and {classes} labels end at the id {classes - 1}")
    if stated is None and (ids == IGNORE).any():
        raise AmbiguousError(
            'Its mask holds 255, which may mean no class, or be a class that is drawn in white. Write values = "ids" '
            "for the first. For the second, make the model return 1 in its place."
        )


def _are_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or not (values % 1).any()


def _are_fractions(values: Array) -> bool:
    return not ((values < 0) | (values > 1 + _SLACK)).any()


def _has_aligned_corners(planes: Array, size: Size) -> bool:
    """With 513 pixels in and 65 cells out, cell i lies on pixel 8i."""
    strides = {(side - 1) / (cells - 1) for side, cells in zip(size[::-1], planes.shape[1:], strict=True)}
    return len(strides) == 1 and strides <= _ALIGNED_STRIDES
