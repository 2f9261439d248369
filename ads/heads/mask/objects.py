"""Finds objects in masks: those that are lost or made up against a reference, and those that labels have."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ads.datasets.class_map import ClassMap
from ads.heads.comparison import FIXED_POINT, Corners, LabelledObject, Mismatch, MismatchType
from ads.heads.confusion import Confusion
from ads.heads.mask.accuracy import scored_places
from ads.imaging.images import Mask

_LEAST_OBJECT_AREA = 0.0005  # As a share of the frame. A smaller region is not counted as an object.
_LEAST_PIXELS = 16
_MIN_SHARE_KEPT = 0.25
_MIN_SHARE_FOUND = 0.5


def least_pixels(share: float, mask: Mask) -> int:
    return max(math.ceil(share * mask.size), _LEAST_PIXELS)


def _regions(inside: NDArray[np.bool_], min_pixels: int) -> Iterator[tuple[Corners, Any, NDArray[np.bool_]]]:
    """Yield each connected region's corners, the slice of its box, and its pixels within that box."""
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    if width * height < min_pixels:
        return
    cropped = np.ascontiguousarray(inside[top : top + height, left : left + width]).view(np.uint8)
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(cropped, connectivity=8)
    for number in np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= min_pixels) + 1:
        x, y, across, down, _ = statistics[number].tolist()
        corners = (left + x, top + y, left + x + across, top + y + down)
        box = np.s_[corners[1] : corners[3], corners[0] : corners[2]]
        yield corners, box, numbers[y : y + down, x : x + across] == number


def _commonest(class_ids: Mask) -> int:
    return int(np.bincount(class_ids).argmax())


def lone_objects(
    expected: Mask, mask: Mask, exact: Confusion, names: Sequence[str], object_ids: Sequence[int], sure_area: float
) -> list[Mismatch]:
    """Return the whole objects that the other side all but lacks. Those of `sure_area` or more are marked as sure."""
    min_pixels = least_pixels(_LEAST_OBJECT_AREA, mask)
    found = []
    sides: list[tuple[MismatchType, Mask, Mask, Confusion]] = [
        ("lost", expected, mask, exact),
        ("phantom", mask, expected, exact.T),
    ]
    for mismatch_type, one, other, matrix in sides:
        for class_id in object_ids:
            if matrix[class_id].sum() - matrix[class_id, class_id] < (1 - _MIN_SHARE_KEPT) * min_pixels:
                continue
            for corners, box, pixels in _regions(one == class_id, min_pixels):
                theirs = other[box][pixels]
                if np.mean(theirs == class_id) < _MIN_SHARE_KEPT:
                    is_sure = len(theirs) >= sure_area * mask.size
                    area = len(theirs) / mask.size
                    found.append(
                        Mismatch(mismatch_type, names[class_id], names[_commonest(theirs)], corners, area, is_sure)
                    )
    return found


def sure_changes(
    expected: Mask,
    mask: Mask,
    changed: NDArray[np.bool_],
    names: Sequence[str],
    object_ids: Sequence[int],
    min_area: float,
) -> list[Mismatch]:
    """Return the connected regions of `changed`. So an object is missed even where it touches another of its class."""
    found = []
    for corners, box, pixels in _regions(changed, least_pixels(min_area, mask)):
        theirs = _commonest(expected[box][pixels])
        ours = _commonest(mask[box][pixels & (expected[box] == theirs)])
        area = int(np.count_nonzero(pixels)) / mask.size
        if theirs not in object_ids and ours in object_ids:
            found.append(Mismatch("phantom", names[ours], names[theirs], corners, area, True))
        else:
            mismatch_type: MismatchType = "lost" if theirs in object_ids else "changed"
            found.append(Mismatch(mismatch_type, names[theirs], names[ours], corners, area, True))
    return found


def labelled_regions(truth: Mask, mask: Mask, class_map: ClassMap, object_ids: Sequence[int]) -> list[LabelledObject]:
    """An object is found if half of its pixels have its class."""
    of_model = scored_places(class_map)
    scored = {class_map.of_model[class_id] for class_id in object_ids}
    found = []
    for dataset_id, place in enumerate(class_map.of_dataset):
        if place not in scored or place >= len(class_map.names):
            continue
        for corners, box, pixels in _regions(truth == dataset_id, least_pixels(_LEAST_OBJECT_AREA, mask)):
            is_right = of_model[mask[box][pixels]] == place
            found.append(
                LabelledObject(
                    class_map.names[place], corners, len(is_right), bool(is_right.mean() >= _MIN_SHARE_FOUND)
                )
            )
    return found


def edge_offsets(
    expected: Mask, mask: Mask, names: Sequence[str], object_ids: Sequence[int]
) -> dict[str, tuple[int, int]]:
    """Count the reference's edges that moved forward, less those that moved back. Noise moves as many each way.

    For the size of each class of objects, count those that moved outwards, less those that moved inwards.
    """
    offsets = {}
    grown = np.zeros(len(names))
    edge_counts = np.zeros(len(names))
    for name, before, after in (("across", np.s_[:, :-1], np.s_[:, 1:]), ("down", np.s_[:-1], np.s_[1:])):
        edges = np.unravel_index(np.flatnonzero(expected[before] != expected[after]), expected[before].shape)
        first = expected[before][edges]
        second = expected[after][edges]
        ours_before = mask[before][edges]
        ours_after = mask[after][edges]
        moves = (ours_after == first).astype(int) - (ours_before == second)
        offsets[name] = int(moves.sum()) * FIXED_POINT, len(moves)
        for class_ids, inside, outside in ((first, ours_before, ours_after), (second, ours_after, ours_before)):
            grown += np.bincount(class_ids, (outside == class_ids).astype(int) - (inside != class_ids), len(names))
        edge_counts += np.bincount(np.append(first, second), minlength=len(names))
    for class_id in object_ids:
        offsets[f"size.{names[class_id]}"] = int(grown[class_id]) * FIXED_POINT, int(edge_counts[class_id])
    return offsets
