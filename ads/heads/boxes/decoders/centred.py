"""What the families that give a box as its centre and its size have in common."""

from typing import TYPE_CHECKING

import numpy as np

from ads.heads.boxes.decoders.decoder import (
    ByClass,
    Decoder,
    require_pixels,
    require_scores,
    slice_columns,
    split_columns,
)
from ads.heads.head import Array, MisfitError
from ads.spec.detector import Detector
from ads.spec.frame import Size

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder

_MAX_NEGATIVE_SHARE = 0.02
_MIN_ROWS_TO_TELL = 16
_NEARLY_ALL = 0.99


class CentredInPixels(Decoder):
    """A row has a box's centre and size in pixels, and then only scores."""

    def recognise(self, rows: Array) -> Detector:
        _require_centres_in_pixels(rows[0, :, :4], self.size)
        require_scores(rows[..., 4:])
        return self.detector


def corners_in_graph(build: "Builder", centres: "ir.Value", sides: "ir.Value") -> "ir.Value":
    halves = build("Mul", sides, np.float32(0.5))
    return build("Concat", build("Sub", centres, halves), build("Add", centres, halves), axis=2)


def from_columns(build: "Builder", columns: "ir.Value", classes: int, has_objectness: bool) -> ByClass:
    boxes, class_scores, objectness = split_columns(build, columns, classes, has_objectness)
    corners = corners_in_graph(build, slice_columns(build, boxes, 0, 2), slice_columns(build, boxes, 2, 4))
    return ByClass(corners, class_scores, objectness)


def corners_in_numpy(centres: Array, sides: Array) -> Array:
    top_left = centres - sides / 2
    return np.concatenate([top_left, top_left + sides], axis=-1)


def corners_in_torch(centres: "Tensor", sides: "Tensor") -> "Tensor":
    import torch

    return torch.cat([centres - sides / 2, centres + sides / 2], dim=-1)


def _require_centres_in_pixels(boxes: Array, size: Size) -> None:
    """`boxes` is N x 4. Rule out the raw numbers of a grid, fractions, and corners."""
    if np.mean(boxes[:, 2:] < 0) > _MAX_NEGATIVE_SHARE:
        raise MisfitError("Its boxes must be a centre and a size in pixels, and many of these sizes are negative")
    require_pixels(boxes)
    # A grid has small boxes far to the right, whose width is less than their x. Corners are always in order.
    are_in_order = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    are_in_frame = (boxes[:, :2] + boxes[:, 2:] <= np.multiply(size, 2)).all(axis=1)
    if len(boxes) >= _MIN_ROWS_TO_TELL and np.mean(are_in_order & are_in_frame) >= _NEARLY_ALL:
        raise MisfitError("Its boxes must be a centre and a size, and these are corners")
