"""The head of boxes in the ONNX graph. It is added after quantising, so all of it is in float."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ads.artifact.tensors import FINITE
from ads.base.errors import InputError
from ads.graph.builder import Builder, finite_flag, shape_of, typed
from ads.graph.rewrites.rewrite import Rewrite
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.boxes.result import BOXES, CLASS_IDS, CLASS_SCORES, COUNT_OUTPUT, SCORES
from ads.spec.detector import Detector
from ads.spec.frame import Input

_FLOAT = ir.DataType.FLOAT
_INT32 = ir.DataType.INT32


@dataclass(frozen=True)
class BoxGraph:
    spec: Input
    decoder: Decoder
    threshold_name: str
    """The full name of the graph's input."""

    def read(self, build: Builder, outputs: Sequence[ir.Value]) -> ir.Value:
        rows = build("Concat", *outputs, axis=2)
        return typed(rows, _FLOAT, [1, shape_of(outputs[0])[1], self.decoder.row_width])

    def tail(self, build: Builder, logits: ir.Value) -> dict[str, ir.Value]:
        shape = shape_of(logits)
        if len(shape) != 3 or shape[2] != self.decoder.row_width:
            raise InputError(
                f"The network returns {shape}, but its card calls for rows of {self.decoder.row_width} logits. "
                "Check its classes."
            )
        places = shape[1]
        corners, scores = self.decoder.in_graph(build, logits)
        corners = self._in_frame(build, corners)
        finite = finite_flag(build, logits, axis=2, rank=3)
        if not self.decoder.detector.nms_in_graph:
            return {
                BOXES: typed(corners, _FLOAT, [1, places, 4]),
                CLASS_SCORES: typed(scores, _FLOAT, [1, places, self.decoder.classes]),
                FINITE: finite,
            }
        threshold = ir.val(self.threshold_name, _FLOAT, [1])
        build.graph.inputs.append(threshold)
        return {**_suppress(build, corners, scores, threshold, self.decoder.detector, places), FINITE: finite}

    def rewrites(self) -> Mapping[str, Rewrite]:
        return {}

    def _in_frame(self, build: Builder, corners: ir.Value) -> ir.Value:
        """A graph that resizes its camera's frames gives boxes in the camera's pixels."""
        if self.spec.frame_size == self.spec.size:
            return corners
        fitted, left, top = self.spec.place_in_graph()
        to_frame = np.tile(np.divide(self.spec.frame_size, fitted), 2).astype(np.float32)
        return build("Mul", build("Sub", corners, np.array([left, top, left, top], np.float32)), to_frame)


def _suppress(
    build: Builder, corners: ir.Value, scores: ir.Value, threshold: ir.Value, detector: Detector, places: int
) -> dict[str, ir.Value]:
    """Give the best boxes that survive, then zeros. The padding comes before the sort, so no tensor is ever empty."""
    most = detector.max_boxes
    by_class = build("Transpose", scores, perm=[0, 2, 1])
    max_overlap = np.array([detector.nudged_iou], np.float32)
    # Each of its rows has a frame, a class and a place. The frame is always 0, so adding 1 marks the real rows.
    chosen = build("NonMaxSuppression", corners, by_class, [detector.max_boxes_per_class], max_overlap, threshold)
    marked = build("Concat", build("Add", chosen, [1, 0, 0]), np.zeros((most, 3), np.int64), axis=0)
    is_real, class_ids, at = (build("Gather", marked, column, axis=1) for column in range(3))
    found = build("Gather", build("Reshape", by_class, [-1]), build("Add", build("Mul", class_ids, places), at))
    found = build("Mul", found, build("Cast", is_real, to=_FLOAT))
    best = ir.node("TopK", [found, build.constant([most])], num_outputs=2)
    build.graph.append(best)
    order = build("Unsqueeze", best.outputs[1], [0])
    kept = build("Gather", is_real, order)
    kept_corners = build("Gather", build("Reshape", corners, [-1, 4]), build("Gather", at, order))
    kept_corners = build("Mul", kept_corners, build("Unsqueeze", build("Cast", kept, to=_FLOAT), [2]))
    return {
        BOXES: typed(kept_corners, _FLOAT, [1, most, 4]),
        SCORES: typed(build("Unsqueeze", best.outputs[0], [0]), _FLOAT, [1, most]),
        CLASS_IDS: typed(build("Cast", build("Gather", class_ids, order), to=_INT32), _INT32, [1, most]),
        COUNT_OUTPUT: typed(build("Cast", build("ReduceSum", kept, [1], keepdims=0), to=_INT32), _INT32, [1]),
    }
