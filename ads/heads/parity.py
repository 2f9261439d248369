"""How closely a candidate's masks follow a reference's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads.heads.confusion import by_name, class_iou, confusion
from ads.spec.card import MIN_PROBABILITY

MIN_AGREEMENT = 0.999
MIN_FP16_AGREEMENT = 0.99
_WORST_FRAME_FACTOR = 5
_WORST_FRAME_FLOOR = 0.5
_NEAR_TIE = 1e-3


@dataclass(frozen=True)
class Parity:
    agreement: float
    worst_frame_agreement: float
    worst_frame: str
    class_iou: dict[str, float | None]
    """Against the reference's masks. None for a class that it never predicts, which is unchecked."""
    class_pixels: dict[str, int]
    """In the reference's masks."""
    class_differing_pixels: dict[str, int]
    class_confused_with: dict[str, str]
    """For each class that differs anywhere, the one that it trades most pixels with."""
    worst_frame_index: int
    unit: str = "pixels"
    """Or "boxes", which the fields named for pixels then count."""

    @property
    def checked_classes(self) -> int:
        return sum(iou is not None for iou in self.class_iou.values())

    @property
    def trivial(self) -> str | None:
        """Why agreeing would prove nothing."""
        if self.unit == "boxes":
            return None if self.checked_classes else "finds no box"
        return None if self.checked_classes > 1 else "predicts one class only"

    def shortfalls(self, min_agreement: float = MIN_AGREEMENT) -> list[str]:
        """The limits missed."""
        frame_limit = frame_limit_for(min_agreement)
        missed = []
        if self.agreement < min_agreement:
            missed.append(f"{self.agreement:.3%} of {self.unit} agree, below {min_agreement:.3%}")
        if self.worst_frame_agreement < frame_limit:
            missed.append(
                f"{self.worst_frame_agreement:.3%} of {self.unit} agree in {self.worst_frame}, below {frame_limit:.3%}"
            )
        return missed


def frame_limit_for(min_agreement: float) -> float:
    """One frame may differ five times as much as the whole: 99.5% for 99.9%."""
    return max(round(1 - _WORST_FRAME_FACTOR * (1 - min_agreement), 12), min(min_agreement, _WORST_FRAME_FLOOR))


def runners_up(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Where the two best classes all but tie, the second; elsewhere 255.

    "All but" is relative to how far the classes usually lie apart, or flat scores would excuse any fault.
    """
    coarse = np.log(probabilities[:, ::4, ::4].clip(min=MIN_PROBABILITY))
    near = probabilities >= probabilities.max(axis=0) * np.exp(-_NEAR_TIE * (coarse.max(axis=0) - coarse).mean())
    tied = near.sum(axis=0, dtype=np.uint8) == 2
    second = np.full(tied.shape, 255, np.uint8)
    second[tied] = np.argsort(-probabilities[:, tied], axis=0, kind="stable")[1]
    return second


class ParityTally:
    def __init__(self, names: Sequence[str], unit: str = "pixels") -> None:
        """For boxes there is one more class, "nothing"."""
        self._names, self._unit, self._classes = [*names, *["nothing"] * (unit == "boxes")], unit, len(names)
        self._matrix = np.zeros((len(self._names),) * 2, np.int64)
        self._worst: tuple[float, str, int] | None = None
        self._frames = 0

    def add(self, frame_name: str, reference: NDArray[np.uint8], candidate: NDArray[np.uint8]) -> None:
        matrix = confusion(reference, candidate, len(self._names))
        self._matrix += matrix
        agreement = _agreement(matrix)
        if self._worst is None or agreement < self._worst[0]:
            self._worst = (agreement, frame_name, self._frames)
        self._frames += 1

    def result(self) -> Parity | None:
        if self._worst is None:
            return None
        names, counts = self._names[: self._classes], self._matrix.sum(axis=1)
        traded = (self._matrix + self._matrix.T) * (1 - np.eye(len(self._names), dtype=np.int64))
        return Parity(
            _agreement(self._matrix),
            *self._worst[:2],
            by_name(names, np.where(counts > 0, class_iou(self._matrix), np.nan)[: len(names)]),
            dict(zip(names, counts.tolist(), strict=False)),
            dict(zip(names, traded.sum(axis=1).tolist(), strict=False)),
            {name: self._names[row.argmax()] for name, row in zip(names, traded, strict=False) if row.any()},
            self._worst[2],
            self._unit,
        )


def _agreement(matrix: NDArray[np.int64]) -> float:
    return float(np.trace(matrix) / matrix.sum()) if matrix.any() else 1.0
