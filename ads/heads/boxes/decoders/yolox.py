"""The decoder `yolox` (Ge et al., 2021).

There is one row for each cell of each grid, from the finest to the coarsest. It has the centre's offset from the
cell's corner and the logarithm of the size, both in strides, and then the objectness and the classes after a sigmoid.
"""

import math
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ads.heads.boxes.decoders import centred
from ads.heads.boxes.decoders.decoder import ByClass, Decoder, require_scores, slice_columns, split_columns
from ads.heads.boxes.decoders.yolov5 import YoloV5
from ads.heads.head import Array, MisfitError
from ads.spec.detector import MAX_LOG_SIZE, Detector
from ads.spec.stated_input import NORMALISATIONS, StatedInput

if TYPE_CHECKING:
    import onnx_ir as ir

    from ads.graph.builder import Builder

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_MAX_USUAL_OFFSET = 4  # In strides. Decoded centres are in pixels, and spread over the whole frame.


class YoloX(Decoder):
    usual_input = StatedInput(channels="bgr", resize="letterbox", placement="corner", fill=114).over(
        NORMALISATIONS["raw"]
    )

    suppresses_across_classes = True  # As the family's own demo for ONNX files does.

    @property
    def row_width(self) -> int:
        return 5 + self.classes

    def recognise(self, rows: Array) -> Detector:
        """With `decode_in_inference`, the model has applied its grids itself, and its rows are YOLOv5's."""
        if np.median(np.abs(rows[..., :2])) > _MAX_USUAL_OFFSET:
            decoded = msgspec.structs.replace(self.detector, decoder="yolov5")
            return YoloV5(decoded, self.size, self.classes).recognise(rows)
        require_scores(rows[..., 4:])
        counts = {strides: sum(math.prod(self._grid(stride)) for stride in strides) for strides in _STRIDES}
        for strides, count in counts.items():
            if count == rows.shape[1]:
                return self.detector.with_reading(strides=strides)
        raise MisfitError(
            f"At {self.size}, grids with the strides 8, 16 and 32 have {counts[_STRIDES[0]]} cells, "
            f"and it returns {rows.shape[1]} rows"
        )

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        scores = build("Mul", slice_columns(build, rows, 5, self.row_width), slice_columns(build, rows, 4, 5))
        return self._corners_in_graph(build, rows), scores

    def in_columns(self, build: "Builder", columns: "ir.Value") -> ByClass:
        boxes, class_scores, objectness = split_columns(build, columns, self.classes, has_objectness=True)
        return ByClass(self._corners_in_graph(build, boxes), class_scores, objectness)

    def _corners_in_graph(self, build: "Builder", rows: "ir.Value") -> "ir.Value":
        table = np.array(
            [
                (x * stride, y * stride, stride)
                for stride in self.reading.strides
                for y in range(math.ceil(self.size.height / stride))
                for x in range(math.ceil(self.size.width / stride))
            ],
            np.float32,
        )
        origins = table[:, :2].copy()
        strides = table[:, 2:].copy()
        offsets = slice_columns(build, rows, 0, 2)
        log_sides = slice_columns(build, rows, 2, 4)
        centres = build("Add", build("Mul", offsets, strides), origins)
        sides = build("Mul", build("Exp", build("Min", log_sides, np.float32(MAX_LOG_SIZE))), strides)
        return centred.corners_in_graph(build, centres, sides)

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        corners = []
        start = 0
        for stride in self.reading.strides:
            height, width = self._grid(stride)
            boxes = rows[:, start : start + height * width, :4]
            start += height * width
            y, x = np.divmod(np.arange(height * width), width)
            centres = boxes[..., :2] + np.column_stack([x, y])
            corners.append(centred.corners_in_numpy(centres, np.exp(boxes[..., 2:].clip(max=MAX_LOG_SIZE))) * stride)
        return np.concatenate(corners, axis=1), rows[..., 5:] * rows[..., 4:5]

    def _grid(self, stride: int) -> tuple[int, int]:
        padded = self.size.rounded_up(stride)
        return padded.height // stride, padded.width // stride
