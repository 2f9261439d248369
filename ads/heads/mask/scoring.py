"""Scores and compares masks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.datasets.class_map import ClassMap
from ads.heads.head import MIN_PROBABILITY
from ads.heads.mask import causes
from ads.heads.mask.accuracy import IOU, MaskAccuracyTally
from ads.heads.mask.reference import softmax, without_padding
from ads.heads.mask.result import Segmentation
from ads.heads.parity import Parity, ParityTally
from ads.heads.scoring import AccuracyTally, Scoring
from ads.imaging.drawing import DIVERGENT_BGR, NEAR_TIE_BGR, colourise, dimmed
from ads.imaging.images import IGNORE, Frame, Mask, read_ids, resize_frame, resize_nearest, size_of, write_image
from ads.spec.frame import Input, Size
from ads.spec.labels import Labels
from ads.spec.precision import Precision

_NEAR_TIE = 1e-3
_CLOSE_CALL = 0.5  # Between the two best logits: odds of about 62 to 38.
_MIN_DIFFERING_IN_FLOAT = 100  # Rounding that moves one pooling winner moves a few dozen pixels.
_MIN_VISIBLE_SHARE = 0.001


@dataclass(frozen=True)
class MaskAnswer:
    mask: Mask
    runner_up: Mask | None = None
    """Where two classes all but tie, the one that lost. Elsewhere `IGNORE`."""


class MaskScoring(Scoring):
    metric = IOU

    def __init__(self, labels: Labels, spec: Input, precision: Precision) -> None:
        super().__init__(precision)
        self._labels = labels
        self._spec = spec

    def answer(self, result: Segmentation, with_ties: bool = False) -> MaskAnswer:
        if not with_ties or result.probabilities is None:
            return MaskAnswer(result.mask)
        return MaskAnswer(result.mask, resize_nearest(runners_up(result.probabilities), result.frame_size))

    def accuracy_tally(self, class_map: ClassMap) -> AccuracyTally:
        return MaskAccuracyTally(class_map)

    @property
    def min_differing(self) -> int:
        return self.metric.min_labels if self.precision.is_quantised else _MIN_DIFFERING_IN_FLOAT

    def parity_tally(self) -> ParityTally:
        return ParityTally(self._labels.names)

    def paired_classes(self, expected: MaskAnswer, answer: MaskAnswer) -> tuple[Mask, Mask]:
        return expected.mask, answer.mask

    def paired_beyond_ties(self, expected: MaskAnswer, answer: MaskAnswer) -> tuple[Mask, Mask] | None:
        if expected.runner_up is None:
            return None
        return expected.mask, np.where(answer.mask == expected.runner_up, expected.mask, answer.mask)

    def why_trivial(self, parity: Parity) -> str | None:
        return None if parity.checked_classes > 1 else "predicts one class only"

    def confidence_error(self, expected_result: Segmentation, result: Segmentation) -> float:
        if expected_result.confidence is None or result.confidence is None:
            return 0.0
        return float(np.abs(expected_result.confidence - result.confidence).mean())

    def save(self, stem: Path, answer: MaskAnswer) -> None:
        write_image(Path(f"{stem}.png"), answer.mask)
        if answer.runner_up is not None:
            write_image(Path(f"{stem}.ties.png"), answer.runner_up)

    def load(self, stem: Path, frame_size: Size) -> MaskAnswer:
        mask = _read_saved(Path(f"{stem}.png"), frame_size, len(self._labels))
        ties = Path(f"{stem}.ties.png")
        return MaskAnswer(mask, _read_saved(ties, frame_size, IGNORE + 1) if ties.exists() else None)

    def truth_as_answer(self, truth: Mask) -> MaskAnswer:
        return MaskAnswer(truth)

    def agreement(self, expected: MaskAnswer, answer: MaskAnswer) -> float:
        return 1 - float(np.mean(_differs(expected, answer)))

    def pictures(self, frame_bgr: Frame, expected: MaskAnswer, answer: MaskAnswer, width: int) -> list[Frame]:
        size = size_of(frame_bgr).at_most(width)
        frame_bgr = resize_frame(frame_bgr, size)
        differs = _differs(expected, answer)
        ties = differs & (answer.mask == expected.runner_up)
        difference = dimmed(frame_bgr)
        for pixels, colour_bgr in ((ties, NEAR_TIE_BGR), (differs & ~ties, DIVERGENT_BGR)):
            # Averaging lets a lone pixel survive the shrinking.
            marked = (cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0).astype(np.uint8)
            if marked.mean() < _MIN_VISIBLE_SHARE:
                marked = np.asarray(cv2.dilate(marked, np.ones((5, 5), np.uint8)), np.uint8)
            difference[marked > 0] = colour_bgr
        masks = [colourise(resize_nearest(each.mask, size), self._labels) for each in (expected, answer)]
        return [frame_bgr, *masks, difference]

    def likely_cause(self, predict: Callable[[Frame], Any], frame_bgr: Frame, expected: MaskAnswer) -> str | None:
        size = self._spec.frame_size
        return causes.likely_cause(
            lambda frame: predict(frame).mask, resize_frame(frame_bgr, size), resize_nearest(expected.mask, size)
        )

    def stand_in_truth(self, logits: NDArray[np.float32], frame_size: Size) -> Mask:
        planes = without_padding(logits, self._spec)
        contenders = (planes > planes.max(axis=0) - _CLOSE_CALL).sum(axis=0)
        mask = np.where(contenders == 1, planes.argmax(axis=0), IGNORE).astype(np.uint8)
        return resize_nearest(resize_nearest(mask, self._spec.frame_size), frame_size)

    def shares(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        return softmax(without_padding(logits, self._spec)).reshape(len(self._labels), -1)


def runners_up(probabilities: NDArray[np.float32]) -> Mask:
    """Return the second class where the two best all but tie, and `IGNORE` elsewhere.

    The gap is measured against how far the classes usually lie apart, or flat scores would excuse any fault.
    """
    coarse = np.log(probabilities[:, ::4, ::4].clip(min=MIN_PROBABILITY))
    usual_gap = (coarse.max(axis=0) - coarse).mean()
    near = probabilities >= probabilities.max(axis=0) * np.exp(-_NEAR_TIE * usual_gap)
    tied = near.sum(axis=0, dtype=np.uint8) == 2
    second = np.full(tied.shape, IGNORE, np.uint8)
    second[tied] = np.argsort(-probabilities[:, tied], axis=0, kind="stable")[1]
    return second


def _differs(expected: MaskAnswer, answer: MaskAnswer) -> NDArray[np.bool_]:
    return (answer.mask != expected.mask) & (expected.mask != IGNORE)


def _read_saved(path: Path, frame_size: Size, id_limit: int) -> Mask:
    fix = f"Save the reference again with {option('save_reference')}, on the same frames."
    if not path.is_file():
        raise InputError(f"The reference mask {path} is missing. {fix}")
    ids = read_ids(path)
    if size_of(ids) != frame_size or not 0 <= ids.min() <= ids.max() < id_limit:
        raise InputError(f"The reference mask {path} does not fit this frame and this model. {fix}")
    return ids.astype(np.uint8)
