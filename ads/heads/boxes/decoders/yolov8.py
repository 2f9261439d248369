"""The decoder `yolov8`, also for YOLO11. A row has a box's centre and size, and its classes. It has no objectness."""

from typing import TYPE_CHECKING

from ads.heads.boxes.decoders import centred
from ads.heads.boxes.decoders.decoder import ByClass, slice_columns
from ads.heads.boxes.decoders.yolov5 import YoloV5
from ads.heads.head import Array

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


class YoloV8(centred.CentredInPixels):
    usual_input = YoloV5.usual_input
    is_transposed = True

    @property
    def row_width(self) -> int:
        return 4 + self.classes

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        centres, sides, scores = (
            slice_columns(build, rows, start, end) for start, end in ((0, 2), (2, 4), (4, self.row_width))
        )
        return centred.corners_in_graph(build, centres, sides), scores

    def in_columns(self, build: "Builder", columns: "ir.Value") -> ByClass:
        return centred.from_columns(build, columns, self.classes, has_objectness=False)

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        return centred.corners_in_numpy(rows[..., :2], rows[..., 2:4]), rows[..., 4:]

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        return centred.corners_in_torch(rows[..., :2], rows[..., 2:4]), rows[..., 4:]
