"""Accuracy from one confusion matrix over a whole dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Confusion = NDArray[np.int64]
"""Pixel counts. The row is the true class, and the column the predicted one."""


@dataclass(frozen=True)
class Accuracy:
    """Of masks or of boxes. The other task's figures are None, or empty."""

    miou: float | None
    pixel_accuracy: float | None
    mean_class_accuracy: float | None
    class_iou: dict[str, float | None]
    """None for a class that is neither labelled nor predicted."""
    class_pixels: dict[str, int]
    """How many pixels are labelled with each class."""
    ap: float | None = None
    ap50: float | None = None
    class_ap: dict[str, float | None] = field(default_factory=dict)
    class_ap50: dict[str, float | None] = field(default_factory=dict)
    class_precision: dict[str, float | None] = field(default_factory=dict)
    """The share of the boxes found that overlap a labelled one by half."""
    class_boxes: dict[str, int] = field(default_factory=dict)
    recall_by_size: dict[str, float | None] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        return "IoU" if self.ap is None else "AP"

    @property
    def overall(self) -> float:
        return (self.miou if self.ap is None else self.ap) or 0.0

    @property
    def by_class(self) -> dict[str, float | None]:
        return self.class_iou or self.class_ap

    @property
    def counts(self) -> dict[str, int]:
        return self.class_pixels or self.class_boxes

    def summary(self) -> dict[str, float]:
        """The two figures that say most."""
        figures = {"mIoU": self.miou, "pixel accuracy": self.pixel_accuracy, "AP": self.ap, "AP50": self.ap50}
        return {name: value for name, value in figures.items() if value is not None}


def mean_of(measure: str) -> str:
    """The name of its mean over the classes."""
    return "mIoU" if measure == "IoU" else measure


def confusion(truth: NDArray[np.uint8], predicted: NDArray[np.uint8], classes: int) -> Confusion:
    """Count one frame. Pixels whose truth is no class (void) are left out."""
    if truth.shape != predicted.shape or predicted.max(initial=0) >= classes:
        raise ValueError("The prediction must have the shape of the truth, and hold only class ids.")
    pairs = truth.astype(np.uint16) * np.uint16(classes) + predicted
    counts = np.bincount(pairs.ravel(), minlength=classes * classes)[: classes * classes]
    return counts.reshape(classes, classes).astype(np.int64)


def class_iou(matrix: Confusion) -> NDArray[np.float64]:
    """IoU for each class, NaN where it is absent. Takes a stack of matrices too."""
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    union = matrix.sum(-1) + matrix.sum(-2) - hits
    return np.divide(hits, union, out=np.full(hits.shape, np.nan), where=union > 0)


def by_name(names: Sequence[str], values: NDArray[np.float64]) -> dict[str, float | None]:
    return {name: None if np.isnan(value) else float(value) for name, value in zip(names, values, strict=True)}


def accuracy(matrix: Confusion, names: Sequence[str]) -> Accuracy | None:
    """None when no pixel was labelled. A column beyond `names` counts predictions of no class."""
    labelled = matrix.sum(axis=1)[: len(names)]
    if not labelled.any():
        return None
    iou, hits = class_iou(matrix)[: len(names)], np.diagonal(matrix)[: len(names)]
    return Accuracy(
        miou=float(np.nanmean(iou)),
        pixel_accuracy=float(hits.sum() / labelled.sum()),
        mean_class_accuracy=float(np.mean(hits[labelled > 0] / labelled[labelled > 0])),
        class_iou=by_name(names, iou),
        class_pixels=dict(zip(names, labelled.tolist(), strict=True)),
    )
