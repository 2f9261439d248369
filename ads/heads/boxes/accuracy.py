"""Average precision, from pycocotools."""

import importlib.util
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import UnavailableError
from ads.datasets.class_map import ClassMap
from ads.heads.accuracy import Accuracy, Metric, Schema1Accuracy
from ads.heads.confusion import by_name
from ads.imaging.boxes import Boxes
from ads.spec.kinds import BOXES_KIND
from ads.system.installation import install_hint

_SIZES = ("small", "medium", "large")

Rows = NDArray[np.float64]
"""For each box: its frame, its class, x, y, width, height, its area, and whether it is ignored or else its score."""


AP = Metric(
    name="AP",
    mean="AP",
    min_labels=100,
    floors={"ap": "AP", "ap50": "AP50"},
    class_floors={"class_ap": "AP", "class_precision": "precision"},
)


@dataclass(frozen=True, kw_only=True)
class BoxAccuracy(Schema1Accuracy):
    metric = AP
    kind: str = BOXES_KIND

    @property
    def overall(self) -> float:
        return self.ap or 0.0

    @property
    def by_class(self) -> dict[str, float | None]:
        return self.class_ap

    @property
    def counts(self) -> dict[str, int]:
        return self.class_boxes

    def figures(self) -> dict[str, float | None]:
        recalls = {f"recall, {size}": recall for size, recall in self.recall_by_size.items()}
        return {**self.summary(), **recalls}

    def class_remark(self, name: str) -> str:
        precision = self.class_precision.get(name)
        return "" if precision is None else f"precision {precision:.2f}"


class BoxAccuracyTally:
    """AP ranks all boxes of all frames, so each is kept: 64 bytes a box."""

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map = class_map
        self.frames: list[tuple[str, Rows, Rows]] = []

    def add(self, frame_name: str, truth: Boxes, answer: Boxes) -> None:
        labelled = self._rows(truth, self._class_map.of_dataset, truth.ignored)
        found = self._rows(answer, self._class_map.of_model, answer.scores)
        self.frames.append((frame_name, labelled, found))

    def merge(self, other: "BoxAccuracyTally") -> None:
        self.frames = sorted([*self.frames, *other.frames], key=lambda frame: frame[0])  # The order breaks ties.

    def result(self) -> Accuracy | None:
        if not self.frames:
            return None
        truth = []
        found = []
        for index, (_, labelled_rows, found_rows) in enumerate(self.frames):
            truth.append(np.insert(labelled_rows, 0, index, axis=1))
            found.append(np.insert(found_rows, 0, index, axis=1))
        return box_accuracy(np.concatenate(truth), np.concatenate(found), len(self.frames), self._class_map.names)

    def _rows(self, boxes: Boxes, places: tuple[int, ...], last: NDArray[np.generic]) -> Rows:
        classes = np.array(places)[boxes.class_ids]
        sides = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
        rows = np.column_stack([classes, boxes.xyxy[:, :2], sides, boxes.areas, last])
        return rows[classes < len(self._class_map.names)]


def require_box_metrics() -> None:
    if importlib.util.find_spec("pycocotools") is None:
        raise UnavailableError(f"Scoring boxes needs pycocotools. {install_hint('detect')}")


def box_accuracy(truth: Rows, found: Rows, frames: int, names: Sequence[str]) -> BoxAccuracy | None:
    """Score the found boxes, or return None if no box is labelled. A class with no labelled box has no AP."""
    require_box_metrics()
    from pycocotools.cocoeval import COCOeval

    is_judged = truth[:, 7] == 0
    labelled = np.bincount(truth[is_judged, 1].astype(int), minlength=len(names))
    if not labelled.any():
        return None
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_as_coco(truth, "iscrowd", frames, names), _as_coco(found, "score", frames, names), "bbox")
        scorer.params.maxDets = [100]
        scorer.evaluate()
        scorer.accumulate()
    # -1 marks what has no labelled box.
    precision = np.ma.masked_less(scorer.eval["precision"][..., 0], 0)  # By overlap, recall, class and size.
    recall = np.ma.masked_less(scorer.eval["recall"][..., 0], 0)  # By overlap, class and size.
    return BoxAccuracy(
        ap=float(precision[..., 0].mean()),
        ap50=float(precision[0, ..., 0].mean()),
        class_ap=by_name(names, precision[..., 0].mean(axis=(0, 1)).filled(np.nan)),
        class_ap50=by_name(names, precision[0, ..., 0].mean(axis=0).filled(np.nan)),
        class_precision=by_name(names, _class_precision(scorer, len(names))),
        class_boxes=dict(zip(names, labelled.tolist(), strict=True)),
        recall_by_size=by_name(_SIZES, recall[..., 1:].mean(axis=(0, 1)).filled(np.nan)),
    )


def _class_precision(scorer: Any, classes: int) -> NDArray[np.float64]:
    """Return the share of each class's found boxes that match at the lowest overlap, or NaN if it has none."""
    right = np.zeros(classes)
    counted = np.zeros(classes)
    for each in scorer.evalImgs:
        if each is not None and each["aRng"] == scorer.params.areaRng[0]:
            judged = ~each["dtIgnore"][0].astype(bool)
            right[each["category_id"]] += np.count_nonzero(each["dtMatches"][0][judged])
            counted[each["category_id"]] += judged.sum()
    return np.divide(right, counted, out=np.full(classes, np.nan), where=counted > 0)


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
