"""The decoder `boxes`, for a model that decodes by itself: each row has a box's corners, then its class scores."""

from typing import TYPE_CHECKING

import numpy as np

from ads.heads.boxes.decoders.decoder import Decoder, require_pixels, require_scores, slice_columns
from ads.heads.head import Array, MisfitError
from ads.spec.detector import Detector

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


_MAX_INVERTED_SHARE = 0.25


class AlreadyDecoded(Decoder):
    @property
    def row_width(self) -> int:
        return 4 + self.classes

    def needs(self) -> str:
        return (
            f"floats of the shape (1, N, {self.row_width}), with corners and then scores; "
            f"or two outputs, of (1, N, 4) and (1, N, {self.classes})"
        )

    def recognise(self, rows: Array) -> Detector:
        corners, scores = self.in_numpy(rows[0])
        require_corners(corners)
        require_scores(scores)
        return self.detector

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        return slice_columns(build, rows, 0, 4), slice_columns(build, rows, 4, self.row_width)

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        return rows[..., :4], rows[..., 4:]

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        return rows[..., :4], rows[..., 4:]


def require_corners(corners: Array) -> None:
    if np.mean((corners[:, 2:] < corners[:, :2]).any(axis=1)) > _MAX_INVERTED_SHARE:
        raise MisfitError("Its boxes must be left, top, right and bottom in pixels, and not a centre and a size")
    require_pixels(corners)
