"""Confusion matrices, from which both accuracy and parity are worked out."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_EXACT_IN_FLOAT = 2**24  # OpenCV counts several times as fast as NumPy, and returns its counts in FP32.

Confusion = NDArray[np.int64]
"""Pixel counts. The row is the true class, and the column the predicted one."""


def confusion(truth: NDArray[np.uint8], predicted: NDArray[np.uint8], classes: int, where: Any = None) -> Confusion:
    """Count one frame, or the part of it that `where` marks. What has no class as its truth (void) is left out."""
    if truth.shape != predicted.shape or predicted.max(initial=0) >= classes:
        raise ValueError("The prediction must have the shape of the truth, and hold only class ids.")
    planes = [truth.reshape(1, -1), predicted.reshape(1, -1)]
    marks = None if where is None else where.reshape(1, -1).view(np.uint8)
    matrix = np.zeros((classes, classes), np.int64)
    for start in range(0, truth.size, _EXACT_IN_FLOAT):
        part = np.s_[:, start : start + _EXACT_IN_FLOAT]
        chosen = None if marks is None else marks[part]
        counts = cv2.calcHist([plane[part] for plane in planes], [0, 1], chosen, [classes, classes], [0, classes] * 2)
        matrix += counts.reshape(classes, classes).astype(np.int64)
    return matrix


def class_iou(matrix: Confusion) -> NDArray[np.float64]:
    """IoU for each class, NaN where it is absent. Takes a stack of matrices too."""
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    union = matrix.sum(-1) + matrix.sum(-2) - hits
    return np.divide(hits, union, out=np.full(hits.shape, np.nan), where=union > 0)


def by_name(names: Sequence[str], values: NDArray[np.float64]) -> dict[str, float | None]:
    return {name: None if np.isnan(value) else float(value) for name, value in zip(names, values, strict=True)}
