"""The decoder `boxes`, for a model that decodes by itself: each row has a box's corners, then its class scores."""

from typing import TYPE_CHECKING

import numpy as np

from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.head import Array

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


class AlreadyDecoded(Decoder):
    @property
    def row_width(self) -> int:
        return 4 + self.classes

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        return build("Slice", rows, [0], [4], [2]), build("Slice", rows, [4], [self.row_width], [2])

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        return rows[..., :4], rows[..., 4:]

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        return rows[..., :4], rows[..., 4:]

    def shares(self, rows: Array) -> Array:
        corners = (rows[0, :, :4] / max(self.size)).clip(0, 1)
        scores = rows[0, :, 4:]
        return np.hstack([corners * scores.max(axis=1, keepdims=True), scores])
