"""The result of detecting objects in one frame."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ads.base.errors import FrameError
from ads.imaging.boxes import Boxes
from ads.imaging.drawing import draw_boxes
from ads.imaging.images import Frame, require_frame, size_of
from ads.runtimes.adapter import BOXES, CLASS_IDS, CLASS_SCORES, COUNT, SCORES, Outputs
from ads.spec.card import Card, Detector, Labels, Size


@dataclass(frozen=True, eq=False)
class Detections:
    """Best first. Its arrays belong to the caller: no later frame changes them."""

    boxes: NDArray[np.float32]
    """N x 4: left, top, right and bottom, in the frame's pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    labels: Labels = field(repr=False)
    frame_size: Size
    frame_bgr: Frame | None = field(default=None, repr=False)
    """From `Model.stream`, a copy of the frame."""
    frame_index: int | None = None
    """From `Model.stream`, the frame's place in its source, dropped frames included."""

    @classmethod
    def from_outputs(cls, outputs: Outputs, card: Card, frame_size: Size) -> "Detections":
        assert card.detector is not None
        if CLASS_SCORES in outputs:
            boxes, scores, class_ids = _suppress(outputs[BOXES][0], outputs[CLASS_SCORES][0], card.detector)
        else:
            boxes, scores, class_ids = (outputs[name][0, : outputs[COUNT][0]] for name in (BOXES, SCORES, CLASS_IDS))
        fitted, left, top = card.input.place(frame_size)
        boxes = (boxes - np.tile((left, top), 2)) * np.tile(np.divide(frame_size, fitted), 2)
        return cls(boxes.clip(0, frame_size * 2).astype(np.float32), scores, class_ids, card.labels, frame_size)

    def as_boxes(self) -> Boxes:
        return Boxes.of(self.boxes, self.class_ids, self.scores)

    def as_record(self, min_area: int = 0) -> dict[str, Any]:
        """For JSON."""
        found = self.as_boxes()
        found = found[found.areas >= min_area]
        rows = zip(found.class_ids.tolist(), found.scores.round(4).tolist(), found.xyxy.round(1).tolist(), strict=True)
        keys = ("class_id", "class_name", "score", "box_xyxy")
        return {"boxes": [dict(zip(keys, (id, self.labels.names[id], *rest), strict=True)) for id, *rest in rows]}

    def draw(self, frame_bgr: Frame | None = None) -> Frame:
        """A new BGR picture of the boxes on the frame. With no frame, given or streamed, on black."""
        frame_bgr = self.frame_bgr if frame_bgr is None else frame_bgr
        frame_bgr = np.zeros((*self.frame_size[::-1], 3), np.uint8) if frame_bgr is None else frame_bgr
        require_frame(frame_bgr)
        if size_of(frame_bgr) != self.frame_size:
            raise FrameError(f"The frame is {size_of(frame_bgr)}, not {self.frame_size}. Pass the boxes' own frame.")
        return draw_boxes(frame_bgr, self.as_boxes(), self.labels)


def _suppress(xyxy: NDArray[np.float32], class_scores: NDArray[np.float32], detector: Detector) -> tuple[Any, Any, Any]:
    """For each class by itself, as the graph does."""
    places, class_ids = np.nonzero(class_scores > np.float32(detector.score_threshold))
    scores, xywh = class_scores[places, class_ids], np.hstack([xyxy[places, :2], xyxy[places, 2:] - xyxy[places, :2]])
    xywh = xywh.astype(np.float64)
    kept: list[int] = []
    for class_id in np.unique(class_ids):
        members = np.flatnonzero(class_ids == class_id)
        # It compares each box with all that it kept. The best few thousand nearly always fill the list.
        for top_k in (4 * detector.max_boxes_per_class, 40 * detector.max_boxes_per_class, 0):
            chosen = cv2.dnn.NMSBoxes(xywh[members], scores[members], 0, detector.nudged_iou, top_k=top_k)  # type: ignore[arg-type]
            if len(chosen) >= detector.max_boxes_per_class or top_k >= len(members):
                break
        kept += members[np.asarray(chosen, int)[: detector.max_boxes_per_class]].tolist()
    best = np.array(kept, int)[np.argsort(-scores[kept], kind="stable")[: detector.max_boxes]]
    return xyxy[places[best]], scores[best], class_ids[best].astype(np.int32)
