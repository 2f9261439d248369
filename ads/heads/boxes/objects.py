"""Finds the boxes that are lost or made up against a reference, and how those that both sides have differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.datasets.class_map import ClassMap
from ads.heads.comparison import FIXED_POINT, Corners, LabelledObject
from ads.imaging.boxes import Boxes

LOOSE_OVERLAP = 0.3  # A box that merely moved or grew is still there, and parity judges the rest.

_FOUND_OVERLAP = 0.5
_SEVERAL = 3
_EPSILON = 1e-6


def margins_of(scores: Any, threshold: Any) -> NDArray[np.float64]:
    """Return how far scores lie above the threshold, in logits."""

    def logit(shares: Any) -> Any:
        shares = np.clip(shares, _EPSILON, 1 - _EPSILON)
        return np.log(shares / (1 - shares))

    return np.asarray(logit(scores) - logit(threshold))


def without_partner(boxes: Boxes, others: Boxes, nms_iou: float) -> NDArray[np.bool_]:
    """Mark the boxes that no other of their class overlaps. Several may share one, as when suppression merges them."""
    return np.asarray(boxes.overlaps(others).max(axis=1, initial=0) < min(LOOSE_OVERLAP, nms_iou))


def corners_of(boxes: Boxes, index: int) -> Corners:
    left, top, right, bottom = boxes.xyxy[index].round().astype(int).tolist()
    return left, top, right, bottom


def is_emptied(expected: Boxes, answer: Boxes, excused: NDArray[np.bool_]) -> bool:
    """`excused` marks the reference's boxes that lie at the very threshold."""
    return not len(answer) and int(np.count_nonzero(~excused)) >= _SEVERAL


def box_offsets(expected: Boxes, answer: Boxes, names: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Sum how each reference box's partner differs: its centre in box sides, its size and score in logarithms."""
    if not len(expected) or not len(answer):
        return {}
    overlaps = expected.overlaps(answer)
    sides = expected.xyxy[:, 2:] - expected.xyxy[:, :2]
    paired = (overlaps.max(axis=1) >= LOOSE_OVERLAP) & (sides.min(axis=1) >= 1)
    theirs = expected[paired]
    ours = answer[overlaps.argmax(axis=1)[paired]]
    moved = ours.xyxy - theirs.xyxy
    shifts = (moved[:, :2] + moved[:, 2:]) / 2 / sides[paired]
    errors = {
        "across": shifts[:, 0],
        "down": shifts[:, 1],
        "size": np.log(ours.areas.clip(min=_EPSILON) / theirs.areas) / 2,
        "score": np.log(ours.scores / theirs.scores),
    }
    for class_id in np.unique(theirs.class_ids):
        errors[f"size.{names[class_id]}"] = errors["size"][theirs.class_ids == class_id]
    return {name: (int(np.round(each * FIXED_POINT).sum()), len(each)) for name, each in errors.items()}


def box_distance(first: Boxes, second: Boxes) -> tuple[int, int]:
    """Each box of either side counts for as much as its best overlap falls short of 1."""
    overlaps = first.overlaps(second)
    best = np.concatenate([overlaps.max(axis=1, initial=0), overlaps.max(axis=0, initial=0)])
    return round(float((1 - best).sum()) * FIXED_POINT), len(best) * FIXED_POINT


def labelled_boxes(truth: Boxes, answer: Boxes, class_map: ClassMap) -> list[LabelledObject]:
    """A labelled box is found if one of its class overlaps it by half."""
    truth = replace(truth, class_ids=np.array(class_map.of_dataset, np.int32)[truth.class_ids])
    truth = truth[~truth.ignored & (truth.class_ids < len(class_map.names))]
    answer = replace(answer, class_ids=np.array(class_map.of_model, np.int32)[answer.class_ids])
    found = truth.overlaps(answer).max(axis=1, initial=0) >= _FOUND_OVERLAP
    return [
        LabelledObject(
            class_map.names[class_id], corners_of(truth, index), float(truth.areas[index]), bool(found[index])
        )
        for index, class_id in enumerate(truth.class_ids)
    ]
