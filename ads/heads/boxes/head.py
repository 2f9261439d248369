"""The head of boxes. It joins the other files of this folder."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ads.artifact.self_test import rough_frames
from ads.artifact.tensors import FINITE, Outputs
from ads.base.errors import UnavailableError
from ads.heads.boxes import self_test
from ads.heads.boxes.accuracy import BoxAccuracy
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.boxes.result import BOXES, CLASS_IDS, CLASS_SCORES, COUNT_OUTPUT, SCORE_THRESHOLD, SCORES, Detections
from ads.heads.boxes.scoring import BoxScoring
from ads.heads.boxes.settings import DECODERS, configure_boxes, recognise_boxes
from ads.heads.boxes.suppression import suppress_boxes
from ads.heads.head import Array, Expected, Head, HeadGraph, Leads, Run
from ads.heads.scoring import Scoring
from ads.imaging.boxes import Boxes
from ads.imaging.images import Frame
from ads.spec.card import HeadCard
from ads.spec.detector import Detector
from ads.spec.frame import Size
from ads.spec.kinds import BOXES_KIND
from ads.spec.precision import Precision

if TYPE_CHECKING:
    from ads.heads.in_torch import TorchHead

SCORING_THRESHOLD = 0.001  # It is low, as for published AP.


@dataclass(frozen=True)
class BoxHead(Head):
    """Its logits are 1 x places x the width of its decoder's rows."""

    kind = BOXES_KIND
    accuracy_type = BoxAccuracy
    keys = ("decoder", "score_threshold", "nms_iou", "nms")
    options = ("score_threshold", "nms_iou", "nms")

    @cached_property
    def detector(self) -> Detector:
        """The card's settings, with the run's threshold."""
        stored = self.head_card.settings_as(Detector)
        return msgspec.structs.replace(
            stored, score_threshold=float(self.run.score_threshold or stored.score_threshold)
        )

    @property
    def decoder(self) -> Decoder:
        return DECODERS[self.detector.decoder](self.detector, self.card.input.padded_size, len(self.labels))

    def at_threshold(self, threshold: float) -> "BoxHead":
        return replace(self, run=replace(self.run, score_threshold=threshold))

    @classmethod
    def claims(cls, keys: Collection[str]) -> bool:
        return any(key in keys for key in cls.keys)

    @classmethod
    def configure(cls, head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
        return configure_boxes(head, given)

    @classmethod
    def recognise(cls, head: HeadCard, outputs: Sequence[Array]) -> HeadCard:
        return recognise_boxes(head, outputs)

    def in_words(self) -> str:
        detector = self.detector
        place = "in the graph" if detector.nms_in_graph else "by predict"
        return (
            f"boxes with a score over {detector.score_threshold:g}, from the decoder {detector.decoder}, "
            f"suppressed {place} at an overlap of {detector.nms_iou:g}"
        )

    def graph(self) -> HeadGraph:
        from ads.heads.boxes.graph import BoxGraph

        return BoxGraph(self.card.input, self.decoder, self.qualified(SCORE_THRESHOLD))

    def in_torch(self) -> "TorchHead":
        from ads.heads.boxes.in_torch import TorchBoxes

        return TorchBoxes(self.card.input, self.decoder)

    def read(self, outputs: Sequence[Array]) -> Array:
        return np.concatenate(outputs, axis=2)

    def reference(self, logits: Array) -> Outputs:
        """Give the outputs of a graph that leaves suppression to `predict`."""
        corners, scores = self.decoder.in_numpy(logits)
        spec = self.card.input
        corners = out_of_place(corners, spec.place_in_graph(), spec.frame_size).astype(np.float32)
        return {BOXES: corners, CLASS_SCORES: scores, FINITE: np.array([np.isfinite(logits).all()])}

    def require_runnable(self) -> None:
        if self.detector.decoder not in DECODERS:
            raise UnavailableError(f"This release of ads has no decoder {self.detector.decoder!r}. Upgrade ads.")

    def further_inputs(self) -> list[Array]:
        return [np.array([self.detector.score_threshold], np.float32)] if self.detector.nms_in_graph else []

    def decode(self, outputs: Outputs, fitted_bgr: Frame, frame_size: Size) -> Detections:
        return self.detections(outputs, frame_size)

    def detections(self, outputs: Outputs, frame_size: Size) -> Detections:
        if CLASS_SCORES in outputs:
            corners, scores, class_ids = suppress_boxes(outputs[BOXES][0], outputs[CLASS_SCORES][0], self.detector)
        else:
            count = outputs[COUNT_OUTPUT][0]
            corners, scores, class_ids = (outputs[name][0, :count] for name in (BOXES, SCORES, CLASS_IDS))
        corners = out_of_place(corners, self.card.input.place(frame_size), frame_size)
        corners = corners.clip(0, (*frame_size, *frame_size)).astype(np.float32)
        return Detections(corners, scores, class_ids, self.labels, frame_size, head=self.name)

    def scoring(self, precision: Precision) -> Scoring:
        return BoxScoring(self.labels, self.decoder, precision)

    def for_scoring(self) -> Head:
        return self.at_threshold(SCORING_THRESHOLD)

    def coverage(self, result: Detections) -> Array:
        return self_test.coverage(result.as_boxes(), len(self.labels), self.detector)

    def leads(self, logits: Array) -> Leads:
        outputs = self.reference(logits)
        corners = outputs[BOXES][0]
        return Leads((corners[:, :2] + corners[:, 2:]) / 2, outputs[CLASS_SCORES][0])

    def make_self_test(
        self, runs: Sequence[Run], frame_bgr: Frame, noisy: Sequence[Frame], precision: Precision
    ) -> Expected:
        def boxes_at(threshold: float) -> list[Boxes]:
            head = self.at_threshold(threshold)
            return [run(head, frame).as_boxes() for frame in (frame_bgr, *noisy) for run in runs]

        def rough_boxes_at(threshold: float) -> list[Boxes]:
            head = self.at_threshold(threshold)
            frames = enumerate(rough_frames(frame_bgr))
            return [runs[turn % len(runs)](head, frame).as_boxes() for turn, frame in frames]

        return self_test.make(boxes_at, rough_boxes_at, len(self.labels), self.detector, precision)

    def for_self_test(self, expected: Expected) -> Head:
        return self.at_threshold(expected["score_threshold"])

    def self_test_agreement(self, expected: Expected, result: Detections) -> float:
        return self_test.agreement(expected, result.as_boxes())

    def self_test_class_agreement(self, expected: Expected, result: Detections) -> Array:
        return self_test.class_agreement(self_test.stored_boxes(expected), result.as_boxes(), len(self.labels))


def out_of_place(corners: Array, place: tuple[Size, int, int], frame_size: Size) -> Array:
    """Move corners back into the pixels of a frame, which was given that size, left and top in a larger picture."""
    fitted, left, top = place
    return (corners - (left, top, left, top)) * np.tile(np.divide(frame_size, fitted), 2)
