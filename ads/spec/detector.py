"""The settings of a head of boxes. The networks need them too, so they stand below both."""

from dataclasses import dataclass

import msgspec

MAX_LOG_SIZE = 10.0  # A box is at most e to this times its anchor.


@dataclass(frozen=True)
class Scale:
    """One of the grids on which a YOLOv3 network answers."""

    stride: int
    anchors: tuple[tuple[float, float], ...]
    """Widths and heights, in the pixels that the network sees."""
    scale_xy: float = 1.0
    """How many cells a box's centre ranges over."""


class Detector(msgspec.Struct, frozen=True):
    """How a network's output becomes boxes."""

    scales: tuple[Scale, ...] = msgspec.field(name="heads", default=())
    score_threshold: float = 0.25
    nms_iou: float = 0.45
    nms_in_graph: bool = True
    max_boxes: int = 300
    max_boxes_per_class: int = 100
    decoder: str = "yolov3"

    @property
    def nudged_iou(self) -> float:
        """At exactly the limit, ONNX Runtime keeps a box and OpenVINO drops it. With this, both keep it."""
        return min(self.nms_iou + 1e-6, 1.0)
