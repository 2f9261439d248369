"""Average precision, from pycocotools."""

import importlib.util
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import UnavailableError
from ads.heads.confusion import Accuracy, by_name

_SIZES = ("small", "medium", "large")

Rows = NDArray[np.float64]
"""For each box: its frame, its class, x, y, width, height, its area, and whether it is ignored or else its score."""


def require_box_metrics() -> None:
    if importlib.util.find_spec("pycocotools") is None:
        raise UnavailableError("Scoring boxes needs pycocotools. In a clone of ads, run: pip install '.[detect]'")


def box_accuracy(truth: Rows, found: Rows, frames: int, names: Sequence[str]) -> Accuracy | None:
    """None when no box is labelled. A class with no labelled box has no AP."""
    require_box_metrics()
    from pycocotools.cocoeval import COCOeval

    labelled = np.bincount(truth[truth[:, 7] == 0, 1].astype(int), minlength=len(names))
    if not labelled.any():
        return None
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_as_coco(truth, "iscrowd", frames, names), _as_coco(found, "score", frames, names), "bbox")
        scorer.params.maxDets = [100]
        scorer.evaluate()
        scorer.accumulate()
    # By overlap, recall, class and size; and by overlap, class and size. -1 marks what has no labelled box.
    precision, recall = (np.ma.masked_less(scorer.eval[name][..., 0], 0) for name in ("precision", "recall"))
    right, counted = np.zeros((2, len(names)))
    for each in scorer.evalImgs:
        if each is not None and each["aRng"] == scorer.params.areaRng[0]:
            judged = ~each["dtIgnore"][0].astype(bool)
            right[each["category_id"]] += np.count_nonzero(each["dtMatches"][0][judged])
            counted[each["category_id"]] += judged.sum()
    return Accuracy(
        miou=None,
        pixel_accuracy=None,
        mean_class_accuracy=None,
        class_iou={},
        class_pixels={},
        ap=float(precision[..., 0].mean()),
        ap50=float(precision[0, ..., 0].mean()),
        class_ap=by_name(names, precision[..., 0].mean(axis=(0, 1)).filled(np.nan)),
        class_ap50=by_name(names, precision[0, ..., 0].mean(axis=0).filled(np.nan)),
        class_precision=by_name(names, np.divide(right, counted, out=np.full(len(names), np.nan), where=counted > 0)),
        class_boxes=dict(zip(names, labelled.tolist(), strict=True)),
        recall_by_size=by_name(_SIZES, recall[..., 1:].mean(axis=(0, 1)).filled(np.nan)),
    )


def _as_coco(rows: Rows, last: str, frames: int, names: Sequence[str]) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(frames)],
        "categories": [{"id": index} for index in range(len(names))],
        "annotations": [  # From 1, since pycocotools reads a match with id 0 as none.
            {
                "id": id,
                "image_id": int(row[0]),
                "category_id": int(row[1]),
                "bbox": row[2:6],
                "area": row[6],
                last: row[7],
            }
            for id, row in enumerate(rows.tolist(), start=1)
        ],
    }
    coco.createIndex()
    return coco
