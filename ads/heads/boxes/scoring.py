"""Scores and compares boxes."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ads.base import files
from ads.base.errors import InputError
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Sample
from ads.heads.boxes.accuracy import Rows, box_accuracy
from ads.heads.boxes.result import Detections
from ads.heads.confusion import Accuracy
from ads.heads.mask.causes import SWAPPED
from ads.heads.parity import Parity, ParityTally
from ads.imaging.boxes import Boxes
from ads.imaging.drawing import DIVERGENT_BGR, NEAR_TIE_BGR, dimmed, draw_boxes
from ads.imaging.images import Frame, resize_frame, size_of
from ads.serve.model import Model
from ads.spec.card import Card, Detector

# By precision: the overlap at which two boxes are the same, and by what share their scores may differ.
_TOLERANCES = {"fp32": (0.99, 0.005), "fp16": (0.9, 0.05), "int8": (0.5, 0.5)}
_MAX_SWAPPED = 0.1
_FIX = "Save the reference again with --save-reference, on the same frames and at the same --score-threshold."


@dataclass(frozen=True)
class _Saved:
    score_threshold: float
    boxes: list[tuple[float, float, float, float]]
    class_ids: list[int]
    scores: list[float]


class _AccuracyTally:
    """AP ranks all boxes of all frames, so each is kept: 64 bytes a box."""

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map = class_map
        self.frames: list[tuple[str, Rows, Rows]] = []

    def add(self, sample: Sample, answer: Boxes) -> None:
        truth = sample.boxes
        assert truth is not None
        rows = (
            self._rows(truth, self._class_map.of_dataset, truth.ignored),
            self._rows(answer, self._class_map.of_model, answer.scores),
        )
        self.frames.append((sample.name, *rows))

    def merge(self, other: "_AccuracyTally") -> None:
        self.frames = sorted([*self.frames, *other.frames], key=lambda each: each[0])  # The order breaks ties.

    def result(self) -> Accuracy | None:
        if not self.frames:
            return None
        truth, found = (
            np.concatenate([np.insert(frame[side], 0, index, axis=1) for index, frame in enumerate(self.frames)])
            for side in (1, 2)
        )
        return box_accuracy(truth, found, len(self.frames), self._class_map.names)

    def _rows(self, boxes: Boxes, places: tuple[int, ...], last: NDArray[np.generic]) -> Rows:
        classes, corners = np.array(places)[boxes.class_ids], boxes.xyxy
        rows = np.column_stack([classes, corners[:, :2], corners[:, 2:] - corners[:, :2], boxes.areas, last])
        return rows[classes < len(self._class_map.names)]


class _ParityTallies:
    """Each box counts as a pixel would. One that has no partner stands opposite the class "nothing"."""

    def __init__(self, scoring: "BoxScoring") -> None:
        self._scoring, names = scoring, scoring.card.labels.names
        self._tallies = ParityTally(names, "boxes"), ParityTally(names, "boxes")

    def add(self, frame_name: str, expected: Boxes, answer: Boxes) -> None:
        nothing, (lost, extra) = len(self._scoring.card.labels), self._scoring.unmatched(expected, answer)
        excused = self._scoring.near_ties(expected, answer), self._scoring.near_ties(answer, expected)
        for tally, (gone, new) in zip(
            self._tallies, ((lost, extra), (lost & ~excused[0], extra & ~excused[1])), strict=True
        ):
            theirs = np.concatenate([expected.class_ids, np.full(new.sum(), nothing)])
            ours = np.concatenate([np.where(gone, nothing, expected.class_ids), answer.class_ids[new]])
            tally.add(frame_name, theirs.astype(np.uint8), ours.astype(np.uint8))

    def results(self) -> tuple[Parity | None, Parity | None]:
        return self._tallies[0].result(), self._tallies[1].result()


@dataclass(frozen=True)
class BoxScoring:
    card: Card
    precision: str

    @property
    def detector(self) -> Detector:
        assert self.card.detector is not None
        return self.card.detector

    def unmatched(
        self, expected: Boxes, answer: Boxes, precision: str | None = None
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Of each side, the boxes with no partner of their class, overlap and score. The best overlaps pair first."""
        min_overlap, tolerance = _TOLERANCES[precision or self.precision]
        overlaps, lost, extra = expected.overlaps(answer), np.ones(len(expected), bool), np.ones(len(answer), bool)
        gaps = np.abs(expected.scores[:, None] - answer.scores) / np.maximum(expected.scores[:, None], answer.scores)
        pairs = np.argwhere((overlaps >= min_overlap) & ((gaps <= tolerance) | (expected.scores == 1)[:, None]))
        for theirs, ours in pairs[np.argsort(-overlaps[pairs[:, 0], pairs[:, 1]], kind="stable")]:
            if lost[theirs] and extra[ours]:
                lost[theirs] = extra[ours] = False
        return lost, extra

    def near_ties(self, boxes: Boxes, others: Boxes) -> NDArray[np.bool_]:
        """The boxes that rounding may have kept from the other side.

        That is one whose score is at the threshold or at a full list's end, one whose overlap with a better box is at
        the limit of suppression, or one that another of almost its score has suppressed.
        """
        tolerance, detector = _TOLERANCES[self.precision][1], self.detector
        floors = np.full(
            len(self.card.labels),
            others.scores.min() if len(others) >= detector.max_boxes else detector.score_threshold,
        )
        for class_id in np.flatnonzero(np.bincount(others.class_ids) >= detector.max_boxes_per_class):
            floors[class_id] = others.scores[others.class_ids == class_id].min()
        overlaps, ratios = boxes.overlaps(others), others.scores / boxes.scores[:, None]
        slack = min(tolerance, 0.05)
        at_limit = (np.abs(overlaps - detector.nms_iou) <= slack / 5) & (ratios > 1)
        swapped = (overlaps > detector.nms_iou) & (np.abs(ratios - 1) <= slack / 500 ** (self.precision == "fp32"))
        swapped = swapped.any(axis=1) & self.unmatched(boxes, others)[0]
        if swapped.sum() > _MAX_SWAPPED * len(boxes):  # A fault that moves boxes and keeps their scores looks the same.
            swapped[:] = False
        return np.asarray((boxes.scores * (1 - tolerance) <= floors[boxes.class_ids]) | at_limit.any(axis=1) | swapped)

    def answer(self, result: Detections, with_ties: bool = False) -> Boxes:
        return result.as_boxes()

    def accuracy_tally(self, class_map: ClassMap) -> _AccuracyTally:
        return _AccuracyTally(class_map)

    def parity_tallies(self) -> _ParityTallies:
        return _ParityTallies(self)

    def save(self, stem: Path, answer: Boxes) -> None:
        lists = (each.tolist() for each in (answer.xyxy, answer.class_ids, answer.scores))
        files.write_bytes(Path(f"{stem}.json"), msgspec.json.encode(_Saved(self.detector.score_threshold, *lists)))

    def load(self, stem: Path, sample: Sample) -> Boxes:
        if not (path := Path(f"{stem}.json")).is_file():
            raise InputError(f"The reference's boxes {path} are missing. {_FIX}")
        try:
            saved = msgspec.json.decode(files.read_bytes(path), type=_Saved)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged. {_FIX}") from error
        fits = (
            len(saved.boxes)
            == len(saved.scores)
            == sum(each in range(len(self.card.labels)) for each in saved.class_ids)
        )
        if not fits or saved.score_threshold != self.detector.score_threshold:
            raise InputError(f"{path} does not fit this model and this threshold. {_FIX}")
        return Boxes.of(saved.boxes, saved.class_ids, saved.scores)

    def labelled(self, sample: Sample) -> Boxes | None:
        return None if sample.boxes is None else sample.boxes[~sample.boxes.ignored]

    def agreement(self, expected: Boxes, answer: Boxes) -> float:
        lost, extra = self._differing(expected, answer)
        return float((~lost).sum() / total) if (total := len(expected) + extra.sum()) else 1.0

    def pictures(self, frame_bgr: Frame, expected: Boxes, answer: Boxes, width: int) -> list[Frame]:
        size, sides = size_of(frame_bgr).at_most(width), ((expected, answer), (answer, expected))
        scale, frame_bgr = np.divide(size, size_of(frame_bgr)), resize_frame(frame_bgr, size)
        difference = dimmed(frame_bgr)
        for (boxes, others), alone in zip(sides, self._differing(expected, answer), strict=True):
            ties = self.near_ties(boxes, others) & (boxes.scores < 1)
            for chosen, colour_bgr in ((alone & ties, NEAR_TIE_BGR), (alone & ~ties, DIVERGENT_BGR)):
                difference = draw_boxes(difference, boxes[chosen].scaled(*scale), self.card.labels, colour_bgr)
        drawn = (draw_boxes(frame_bgr, each.scaled(*scale), self.card.labels) for each in (expected, answer))
        return [frame_bgr, *drawn, difference]

    def likely_cause(self, model: Model, frame_bgr: Frame, expected: Boxes) -> str | None:
        swapped = model.predict(frame_bgr[..., ::-1]).as_boxes()
        return SWAPPED if len(expected) and replace(self, precision="fp16").agreement(expected, swapped) > 0.9 else None

    def _differing(self, expected: Boxes, answer: Boxes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Labels, whose scores are all 1, are matched as loosely as AP50 matches them."""
        return self.unmatched(expected, answer, "int8" if (expected.scores == 1).all() else None)
