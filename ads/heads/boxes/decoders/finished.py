"""The decoder of a model that has chosen its detections itself. A row has the corners, the score and the class id."""

from typing import TYPE_CHECKING

import numpy as np

from ads.heads.boxes.decoders.centred import columns
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.head import Array

if TYPE_CHECKING:
    import onnx_ir as ir

    from ads.graph.builder import Builder

FINISHED = "finished"
COLUMNS = ("left", "top", "right", "bottom", "score", "class")


class Finished(Decoder):
    needs_suppression = False

    @property
    def row_width(self) -> int:
        return len(COLUMNS)

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        is_class = build("Equal", columns(build, rows, 5, 6), np.arange(self.classes, dtype=np.float32))
        return columns(build, rows, 0, 4), build("Where", is_class, columns(build, rows, 4, 5), np.float32(0))

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        return rows[..., :4], rows[..., 4:5] * (rows[..., 5:] == np.arange(self.classes))
