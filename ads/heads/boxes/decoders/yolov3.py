"""The decoder of the zoo's detectors and of Darknet's. It needs their anchors, which only their own files hold.

For each scale, row, column and anchor in turn, there is one row of logits: the box's centre, its size, its objectness,
and its classes.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads.heads.boxes.decoders.decoder import Decoder, slice_columns
from ads.heads.head import Array
from ads.spec.detector import MAX_LOG_SIZE, Scale

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


class YoloV3(Decoder):
    @property
    def row_width(self) -> int:
        return 5 + self.classes

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        def columns(start: int, end: int) -> "ir.Value":
            return slice_columns(build, rows, start, end)

        origins, reaches, anchors = np.split(self._constants().astype(np.float32), [2, 3], axis=1)
        centres = build("Add", build("Mul", build("Sigmoid", columns(0, 2)), reaches.copy()), origins.copy())
        halves = build("Mul", build("Exp", build("Min", columns(2, 4), np.float32(MAX_LOG_SIZE))), anchors / 2)
        corners = build("Concat", build("Sub", centres, halves), build("Add", centres, halves), axis=2)
        scores = build("Mul", build("Sigmoid", columns(5, self.row_width)), build("Sigmoid", columns(4, 5)))
        return corners, scores

    def _constants(self) -> NDArray[np.float64]:
        """For each row: the x and y that a sigmoid of 0 gives, how far one of 1 reaches, and the anchor's sides."""
        parts = []
        for scale in self.detector.scales:
            y, x, anchor = np.indices(self._grid(scale)).reshape(3, -1)
            origins = (np.column_stack([x, y]) - (scale.scale_xy - 1) / 2) * scale.stride
            reaches = np.full(len(x), scale.scale_xy * scale.stride)
            parts.append(np.column_stack([origins, reaches, np.array(scale.anchors)[anchor]]))
        return np.concatenate(parts)

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        from ads.models.yolo import decode

        corners = decode(rows, self.detector.scales, self.size.height, self.size.width)
        return corners, rows[..., 5:].sigmoid() * rows[..., 4:5].sigmoid()

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        corners = []
        start = 0
        for scale in self.detector.scales:
            grid = self._grid(scale)
            logits = rows[0, start : start + math.prod(grid), :4].reshape(*grid, 4)
            start += math.prod(grid)
            cells = np.stack(np.meshgrid(np.arange(grid[1]), np.arange(grid[0])), axis=-1)[:, :, None]
            centres = (cells + 0.5 + (_sigmoid(logits[..., :2]) - 0.5) * scale.scale_xy) * scale.stride
            sides = np.exp(logits[..., 2:].clip(max=MAX_LOG_SIZE)) * scale.anchors
            corners.append(np.concatenate([centres - sides / 2, centres + sides / 2], axis=-1).reshape(1, -1, 4))
        return np.concatenate(corners, axis=1), _sigmoid(rows[..., 5:]) * _sigmoid(rows[..., 4:5])

    def shares(self, rows: Array) -> Array:
        shares = _sigmoid(rows[0])
        return np.delete(shares, 4, axis=1) * shares[:, 4:5]

    def _grid(self, scale: Scale) -> tuple[int, int, int]:
        return self.size.height // scale.stride, self.size.width // scale.stride, len(scale.anchors)


def _sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))
