"""The result of a head of boxes for one frame, and the tensors that it is made from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.heads.result import HeadResult
from ads.imaging.boxes import Boxes
from ads.imaging.drawing import Legend, draw_boxes
from ads.imaging.images import Frame
from ads.spec.frame import Size
from ads.spec.labels import Labels

SCORE_THRESHOLD = "score_threshold"
BOXES = "boxes"
SCORES = "scores"
CLASS_IDS = "class_ids"
COUNT_OUTPUT = "count"
CLASS_SCORES = "class_scores"


@dataclass(frozen=True, eq=False)
class Detections(HeadResult):
    """Boxes, best first. Its arrays belong to the caller: no later frame changes them."""

    drawing_order = 1

    boxes: NDArray[np.float32]
    """N x 4: left, top, right and bottom, in the frame's pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    labels: Labels = field(repr=False)
    frame_size: Size
    rival_scores: NDArray[np.float64] | None = field(default=None, repr=False)
    """Where `predict` itself suppresses across classes: the best score of another class at each box."""

    def as_boxes(self) -> Boxes:
        return Boxes.of(self.boxes, self.class_ids, self.scores)

    def as_record(self, min_area: int = 1) -> dict[str, Any]:
        found = self.as_boxes()
        found = found[found.areas >= min_area]
        rows = zip(found.class_ids.tolist(), found.scores.round(4).tolist(), found.xyxy.round(1).tolist(), strict=True)
        records = [
            {"class_id": class_id, "class_name": self.labels.names[class_id], "score": score, "box_xyxy": corners}
            for class_id, score, corners in rows
        ]
        return {"boxes": records}

    def paint(self, picture: Frame, opacity: float, is_lowest: bool) -> tuple[Frame, Legend]:
        """Each box carries its class's name, so nothing goes into the legend."""
        return draw_boxes(picture, self.as_boxes(), self.labels), []
