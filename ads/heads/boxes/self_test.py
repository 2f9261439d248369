"""The self-test of a detector: the best boxes that come again under faint noise, on every runtime."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import CheckFailedError
from ads.heads.head import Expected
from ads.imaging.boxes import Boxes

_THRESHOLDS = (1e-2, 1e-3, 1e-5, 1e-8, 1e-20)  # A good detector sees little in a generated frame.
_MAX_BOXES = 20
_ENOUGH_BOXES = 5
_MIN_AREA = 4
_MIN_SHARE_FOUND = 0.7
_MIN_OVERLAP = 0.7
_MAX_SCORE_FACTOR = 2


def make(boxes_at: Callable[[float], list[Boxes]]) -> Expected:
    """`boxes_at` gives the boxes of every run at a threshold, with those of the plain frame first."""
    for threshold in _THRESHOLDS:
        runs = boxes_at(threshold)
        best = runs[0][(runs[0].scores > 3 * threshold) & (runs[0].areas > _MIN_AREA)]
        steady = best[np.all([_found_again(best, run) for run in runs], axis=0)][:_MAX_BOXES]
        if len(steady) >= _ENOUGH_BOXES:
            break
    if not len(steady):
        raise CheckFailedError("It gives no box that holds under faint noise.")
    rows = zip(steady.xyxy.round(2).tolist(), steady.class_ids.tolist(), steady.scores.tolist(), strict=True)
    return {
        "mask_png": None,
        "min_agreement": _MIN_SHARE_FOUND,
        "boxes": [[*corners, class_id, score] for corners, class_id, score in rows],
        "score_threshold": threshold,
    }


def agreement(expected: Expected, found: Boxes) -> float:
    rows = np.array(expected["boxes"])
    return float(_found_again(Boxes.of(rows[:, :4], rows[:, 4], rows[:, 5]), found).mean())


def _found_again(expected: Boxes, found: Boxes) -> NDArray[np.bool_]:
    alike = np.abs(np.log(expected.scores[:, None] / found.scores)) < np.log(_MAX_SCORE_FACTOR)
    return np.asarray(((expected.overlaps(found) >= _MIN_OVERLAP) & alike).any(axis=1))
