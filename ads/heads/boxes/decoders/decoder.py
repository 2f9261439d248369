"""What each box decoder provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ads.heads.head import Array, MisfitError
from ads.spec.detector import Detector, Reading
from ads.spec.frame import Size
from ads.spec.stated_input import StatedInput

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder

_MAX_FRACTION = 2
_SCORE_SLACK = 0.01  # A quantised or FP16 sigmoid may overshoot a little.


@dataclass(frozen=True)
class ByClass:
    """Decoded boxes in a graph, with the scores of each class side by side."""

    corners: "ir.Value"
    """1 x boxes x 4."""
    class_scores: "ir.Value"
    """1 x classes x boxes."""
    objectness: "ir.Value | None" = None
    """1 x 1 x boxes. The class scores are still to be multiplied by it."""


@dataclass(frozen=True)
class Decoder(ABC):
    """Turns a family's rows, of the shape 1 x N x `row_width`, into boxes.

    Each form returns 1 x boxes x 4 corners, in the pixels that the network sees, and 1 x boxes x classes scores.
    """

    usual_input: ClassVar[StatedInput] = StatedInput()
    """What the family takes, unless the user says otherwise."""
    is_transposed: ClassVar[bool] = False
    """The family gives each box as a column. Rows of its width are then more likely to be another family's."""
    needs_suppression: ClassVar[bool] = True
    suppresses_across_classes: ClassVar[bool] = False
    boxes_per_row: ClassVar[int] = 1

    detector: Detector
    size: Size
    """That of the padded input."""
    classes: int

    @property
    def reading(self) -> Reading:
        return self.detector.how_read

    @classmethod
    def input_for(cls, reading: Reading) -> StatedInput:
        """Override this where the family's members differ in their input."""
        return cls.usual_input

    @property
    @abstractmethod
    def row_width(self) -> int: ...

    @abstractmethod
    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        """This is the form that is exported."""

    def in_columns(self, build: "Builder", columns: "ir.Value") -> "ByClass | None":
        """Do as `in_graph` does from 1 x `row_width` x N, if the family can. It spares transposing all the scores."""
        return None

    @abstractmethod
    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        """This is the reference, so it must share no code with `in_graph`."""

    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]:
        corners, scores = self.in_numpy(rows.cpu().numpy())
        return rows.new_tensor(corners), rows.new_tensor(scores)

    def needs(self) -> str:
        """Complete the sentence "It must return..."."""
        return f"floats of the shape (1, N, {self.row_width}) or (1, {self.row_width}, N)"

    def fits_width(self, width: int) -> bool:
        return width == self.row_width

    def recognise(self, rows: Array) -> Detector:
        """Complete the settings from a model's rows. Raises `MisfitError` if their values are not this family's."""
        corners, scores = self.in_numpy(rows)
        require_pixels(corners)
        require_scores(scores)
        return self.detector

    def shares(self, rows: Array) -> Array:
        """Return boxes x values from 0 to 1, which move when a box that matters does."""
        corners, scores = self.in_numpy(rows)
        places = (corners[0] / max(self.size)).clip(0, 1)
        return np.hstack([places * scores[0].max(axis=1, keepdims=True), scores[0]])


def slice_columns(build: "Builder", rows: "ir.Value", start: int, end: int) -> "ir.Value":
    return build("Slice", rows, [start], [end], [2])


def split_columns(
    build: "Builder", columns: "ir.Value", classes: int, has_objectness: bool
) -> tuple["ir.Value", "ir.Value", "ir.Value | None"]:
    """Return the 4 numbers of each box as rows, then the class scores and any objectness as `ByClass` has them."""
    first_class = 5 if has_objectness else 4
    boxes = build("Transpose", build("Slice", columns, [0], [4], [1]), perm=[0, 2, 1])
    objectness = build("Slice", columns, [4], [5], [1]) if has_objectness else None
    return boxes, build("Slice", columns, [first_class], [first_class + classes], [1]), objectness


def require_pixels(coordinates: Array) -> None:
    if coordinates.max() <= _MAX_FRACTION:
        raise MisfitError(
            "Its boxes must be in the pixels of its input, and these are fractions. Multiply them in the model"
        )


def are_scores(values: Array) -> bool:
    return bool(values.min() >= -_SCORE_SLACK and values.max() <= 1 + _SCORE_SLACK)


def require_scores(scores: Array) -> None:
    if not are_scores(scores):
        raise MisfitError("After the 4 numbers of a box it must return scores from 0 to 1, as a sigmoid gives")
