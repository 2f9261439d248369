"""How closely a candidate's answers follow a reference's."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        self._worst: tuple[float, str, int] | None = None
        self._frames = 0

    def add(self, frame_name: str, reference: NDArray[np.uint8], candidate: NDArray[np.uint8]) -> None:
        matrix = confusion(reference, candidate, len(self._all_names))
        self._matrix += matrix
        agreement = _agreement(matrix)
        if self._worst is None or agreement < self._worst[0]:
            self._worst = (agreement, frame_name, self._frames)
        self._frames += 1

    def result(self) -> Parity | None:
        """Return None if no frame was added."""
        if self._worst is None:
            return None
        worst_agreement, worst_frame, worst_index = self._worst
        names = self._names
        counts = self._matrix.sum(axis=1)[: len(names)]
        traded = self._matrix + self._matrix.T
        np.fill_diagonal(traded, 0)
        traded = traded[: len(names)]
        return Parity(
            agreement=_agreement(self._matrix),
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


def _agreement(matrix: Confusion) -> float:
    return float(np.trace(matrix) / matrix.sum()) if matrix.any() else 1.0
