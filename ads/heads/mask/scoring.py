"""Scores and compares masks."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ads.base.errors import InputError
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Sample
from ads.heads.confusion import Accuracy, accuracy
from ads.heads.mask.causes import likely_cause
from ads.heads.mask.result import Segmentation
from ads.heads.parity import Parity, ParityTally, runners_up
from ads.imaging.drawing import DIVERGENT_BGR, NEAR_TIE_BGR, colourise, dimmed
from ads.imaging.images import IGNORE, Frame, Mask, read_ids, resize_frame, resize_nearest, size_of, write_image
from ads.serve.model import Model
from ads.spec.card import Labels

_FIX = "Save the reference again with --save-reference, on the same frames."


@dataclass(frozen=True)
class MaskAnswer:
    mask: Mask
    runner_up: Mask | None = None
    """Where two classes all but tie, the one that lost. Elsewhere `IGNORE`."""


class _AccuracyTally:
    def __init__(self, class_map: ClassMap) -> None:
        self._class_map, self.matrix = class_map, np.zeros((len(class_map.names) + 1,) * 2, np.int64)

    def add(self, sample: Sample, answer: MaskAnswer) -> None:
        assert sample.mask is not None
        self.matrix += self._class_map.confusion(sample.mask, answer.mask)

    def merge(self, other: "_AccuracyTally") -> None:
        self.matrix += other.matrix

    def result(self) -> Accuracy | None:
        return accuracy(self.matrix, self._class_map.names)


class _ParityTallies:
    def __init__(self, labels: Labels) -> None:
        self._exact, self._forgiving = ParityTally(labels.names), ParityTally(labels.names)

    def add(self, frame_name: str, expected: MaskAnswer, answer: MaskAnswer) -> None:
        self._exact.add(frame_name, expected.mask, answer.mask)
        if expected.runner_up is not None:
            forgiven = np.where(answer.mask == expected.runner_up, expected.mask, answer.mask)
            self._forgiving.add(frame_name, expected.mask, forgiven)

    def results(self) -> tuple[Parity | None, Parity | None]:
        return self._exact.result(), self._forgiving.result()


@dataclass(frozen=True)
class MaskScoring:
    labels: Labels

    def answer(self, result: Segmentation, with_ties: bool = False) -> MaskAnswer:
        if not with_ties or result.probabilities is None:
            return MaskAnswer(result.mask)
        return MaskAnswer(result.mask, resize_nearest(runners_up(result.probabilities), size_of(result.mask)))

    def accuracy_tally(self, class_map: ClassMap) -> _AccuracyTally:
        return _AccuracyTally(class_map)

    def parity_tallies(self) -> _ParityTallies:
        return _ParityTallies(self.labels)

    def save(self, stem: Path, answer: MaskAnswer) -> None:
        write_image(Path(f"{stem}.png"), answer.mask)
        if answer.runner_up is not None:
            write_image(Path(f"{stem}.ties.png"), answer.runner_up)

    def load(self, stem: Path, sample: Sample) -> MaskAnswer:
        path, ties = Path(f"{stem}.png"), Path(f"{stem}.ties.png")
        if not path.is_file():
            raise InputError(f"The reference mask {path} is missing. {_FIX}")
        return MaskAnswer(
            _read(path, sample, len(self.labels)), _read(ties, sample, IGNORE + 1) if ties.exists() else None
        )

    def labelled(self, sample: Sample) -> MaskAnswer | None:
        return None if sample.mask is None else MaskAnswer(sample.mask)

    def agreement(self, expected: MaskAnswer, answer: MaskAnswer) -> float:
        return 1 - float(np.mean((answer.mask != expected.mask) & (expected.mask != IGNORE)))

    def pictures(self, frame_bgr: Frame, expected: MaskAnswer, answer: MaskAnswer, width: int) -> list[Frame]:
        size = size_of(frame_bgr).at_most(width)
        differs = (answer.mask != expected.mask) & (expected.mask != IGNORE)
        ties, difference = (
            differs & (answer.mask == expected.runner_up),
            dimmed(frame_bgr := resize_frame(frame_bgr, size)),
        )
        for pixels, colour_bgr in ((ties, NEAR_TIE_BGR), (differs & ~ties, DIVERGENT_BGR)):
            # Averaged, so that a lone pixel survives the shrinking; and grown where there are too few to see.
            marked = (cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0).astype(np.uint8)
            grown = cv2.dilate(marked, np.ones((5, 5), np.uint8)) if marked.mean() < 0.001 else marked
            difference[grown > 0] = colour_bgr
        masks = (colourise(resize_nearest(each.mask, size), self.labels) for each in (expected, answer))
        return [frame_bgr, *masks, difference]

    def likely_cause(self, model: Model, frame_bgr: Frame, expected: MaskAnswer) -> str | None:
        return likely_cause(model, frame_bgr, expected.mask)


def _read(path: Path, sample: Sample, limit: int) -> Mask:
    ids = read_ids(path)
    if size_of(ids) != size_of(sample.frame_bgr) or not 0 <= ids.min() <= ids.max() < limit:
        raise InputError(f"The reference mask {path} does not fit this frame and this model. {_FIX}")
    return ids.astype(np.uint8)
