"""Confusion matrices, from which both accuracy and parity are worked out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Confusion = NDArray[np.int64]
"""Pixel counts. The row is the true class, and the column the predicted one."""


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
