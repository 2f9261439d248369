"""The accuracy of masks, from one confusion matrix over a whole dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ads.datasets.class_map import ClassMap
from ads.heads.accuracy import Accuracy, Metric, Schema1Accuracy
from ads.heads.confusion import Confusion, by_name, class_iou, confusion
from ads.imaging.images import IGNORE, Mask
from ads.spec.kinds import MASK_KIND, MASK_MEAN

IOU = Metric(
    name="IoU",
    mean=MASK_MEAN,
    min_labels=5000,
    floors={"miou": "mIoU", "pixel_accuracy": "pixel accuracy"},
    class_floors={"class_iou": "IoU"},
)


@dataclass(frozen=True, kw_only=True)
class MaskAccuracy(Schema1Accuracy):
    metric = IOU
    kind: str = MASK_KIND

    @property
    def overall(self) -> float:
        return self.miou or 0.0

    @property
    def by_class(self) -> dict[str, float | None]:
        return self.class_iou

    @property
    def counts(self) -> dict[str, int]:
        return self.class_pixels

    def figures(self) -> dict[str, float | None]:
        return {**self.summary(), "mean class accuracy": self.mean_class_accuracy}


def mask_accuracy(matrix: Confusion, names: Sequence[str]) -> MaskAccuracy | None:
    """Return None if no pixel was labelled. A column beyond `names` counts the predictions of no class."""
    labelled = matrix.sum(axis=1)[: len(names)]
    if not labelled.any():
        return None
    iou = class_iou(matrix)[: len(names)]
    hits = np.diagonal(matrix)[: len(names)]
    return MaskAccuracy(
        miou=float(np.nanmean(iou)),
        pixel_accuracy=float(hits.sum() / labelled.sum()),
        mean_class_accuracy=float(np.mean(hits[labelled > 0] / labelled[labelled > 0])),
        class_iou=by_name(names, iou),
        class_pixels=dict(zip(names, labelled.tolist(), strict=True)),
    )


def scored_places(class_map: ClassMap) -> Mask:
    """Return, for each id that a mask may hold, its place among the scored classes. No class comes after those."""
    places = np.full(IGNORE + 1, len(class_map.names), np.uint8)
    places[: len(class_map.of_model)] = class_map.of_model
    return places


class MaskAccuracyTally:
    """Its matrix has one row and one column more than the scored classes, for predictions of no class."""

    def __init__(self, class_map: ClassMap) -> None:
        self._names = class_map.names
        self._of_model = scored_places(class_map)
        self._of_dataset = np.full(IGNORE + 1, IGNORE, np.uint8)
        self._of_dataset[: len(class_map.of_dataset)] = class_map.of_dataset
        self.matrix = np.zeros((len(self._names) + 1, len(self._names) + 1), np.int64)

    def add(self, frame_name: str, truth: Mask, answer: Any) -> None:
        true_places = np.asarray(cv2.LUT(truth, self._of_dataset), np.uint8)
        predicted_places = np.asarray(cv2.LUT(answer.mask, self._of_model), np.uint8)
        matrix = confusion(true_places, predicted_places, len(self.matrix))
        self.matrix[:-1] += matrix[:-1]  # With 255 classes, the last row is void.

    def merge(self, other: "MaskAccuracyTally") -> None:
        self.matrix += other.matrix

    def result(self) -> Accuracy | None:
        return mask_accuracy(self.matrix, self._names)
