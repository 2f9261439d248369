"""How closely a candidate's answers follow a reference's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.heads.confusion import Confusion, by_name, class_iou, confusion


@dataclass(frozen=True)
class Parity:
    agreement: float
    worst_frame_agreement: float
    worst_frame: str
    class_iou: dict[str, float | None]
    """Against the reference's answers. None for a class that it never predicts, which is unchecked."""
    class_pixels: dict[str, int]
    """Counted in the reference's answers."""
    class_differing_pixels: dict[str, int]
    class_confused_with: dict[str, str]
    """For each class that differs anywhere, the one that it trades most pixels with."""
    worst_frame_index: int
    unit: str = "pixels"
    """What the fields that are named for pixels count."""

    @property
    def checked_classes(self) -> int:
        return sum(iou is not None for iou in self.class_iou.values())


class ParityTally:
    """Counts the pairs of a reference's class and a candidate's, frame by frame."""

    def __init__(self, names: Sequence[str], unit: str = "pixels", no_class: str | None = None) -> None:
        """`no_class` names one more id, for a thing that the other side has and this side lacks."""
        self._names = list(names)
        self._all_names = [*names, no_class] if no_class else list(names)
        self._unit = unit
        self._matrix = np.zeros((len(self._all_names), len(self._all_names)), np.int64)
        self._worst: tuple[float, int, str] | None = None

    def count(self, reference: NDArray[np.uint8], candidate: NDArray[np.uint8], where: Any = None) -> Confusion:
        """Return one frame's pairs, for `add`."""
        return confusion(reference, candidate, len(self._all_names), where)

    def add(self, frame_name: str, frame_index: int, matrix: Confusion) -> None:
        self._matrix += matrix
        self._keep_worst((agreement_of(matrix), frame_index, frame_name))

    def merge(self, other: "ParityTally") -> None:
        self._matrix += other._matrix
        self._keep_worst(other._worst)

    def _keep_worst(self, frame: tuple[float, int, str] | None) -> None:
        self._worst = min(filter(None, (self._worst, frame)), default=None)

    def result(self) -> Parity | None:
        """Return None if no frame was added."""
        if self._worst is None:
            return None
        worst_agreement, worst_index, worst_frame = self._worst
        names = self._names
        counts = self._matrix.sum(axis=1)[: len(names)]
        traded = self._matrix + self._matrix.T
        np.fill_diagonal(traded, 0)
        traded = traded[: len(names)]
        return Parity(
            agreement=agreement_of(self._matrix),
            worst_frame_agreement=worst_agreement,
            worst_frame=worst_frame,
            class_iou=by_name(names, np.where(counts > 0, class_iou(self._matrix)[: len(names)], np.nan)),
            class_pixels=dict(zip(names, counts.tolist(), strict=True)),
            class_differing_pixels=dict(zip(names, traded.sum(axis=1).tolist(), strict=True)),
            class_confused_with={
                name: self._all_names[row.argmax()] for name, row in zip(names, traded, strict=True) if row.any()
            },
            worst_frame_index=worst_index,
            unit=self._unit,
        )


def agreement_of(matrix: Confusion) -> float:
    return float(np.trace(matrix) / matrix.sum()) if matrix.any() else 1.0
