"""The decoder `yolov5`, also for YOLOv7. A row has a box's centre and size, its objectness and its classes.

The model has applied its anchors and its sigmoids itself.
"""

from typing import TYPE_CHECKING

from ads.heads.boxes.decoders import centred
from ads.heads.boxes.decoders.decoder import ByClass, slice_columns
from ads.heads.head import Array
from ads.spec.stated_input import NORMALISATIONS, StatedInput

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


class YoloV5(centred.CentredInPixels):
    usual_input = StatedInput(channels="rgb", resize="letterbox", placement="centre", fill=114).over(
        NORMALISATIONS["unit"]
    )

    @property
    def row_width(self) -> int:
        return 5 + self.classes

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        centres, sides, objectness, classes = (
            slice_columns(build, rows, start, end) for start, end in ((0, 2), (2, 4), (4, 5), (5, self.row_width))
        )
        return centred.corners_in_graph(build, centres, sides), build("Mul", classes, objectness)

    def in_columns(self, build: "Builder", columns: "ir.Value") -> ByClass:
        return centred.from_columns(build, columns, self.classes, has_objectness=True)

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        return centred.corners_in_numpy(rows[..., :2], rows[..., 2:4]), rows[..., 5:] * rows[..., 4:5]

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        return centred.corners_in_torch(rows[..., :2], rows[..., 2:4]), rows[..., 5:] * rows[..., 4:5]
