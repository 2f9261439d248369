"""All that comparing one frame's two answers finds, in terms that hold for every kind.

A margin is how far the reference was from another answer, in logits: from the second class of a pixel, or from the
score threshold for a box. Rounding changes the answers that have a small margin. A fault changes the others too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ads.heads.confusion import Confusion

MARGIN_LEVELS = 49
_LEVELS_PER_DOUBLING = 4
_SMALLEST_MARGIN = 1 / 256

FIXED_POINT = 10_000
"""Sums are kept as whole numbers of this part of one, so that they are exact in any order."""

SIZES = ("small", "medium", "large")

MismatchType = Literal["lost", "phantom", "changed"]
Corners = tuple[int, int, int, int]


def margin_levels(margins: Any) -> NDArray[np.uint8]:
    """Round margins down to steps of a fifth of their size, so that each fits in a byte."""
    doublings = np.log2(np.maximum(margins, _SMALLEST_MARGIN) / _SMALLEST_MARGIN)
    return np.minimum(doublings * _LEVELS_PER_DOUBLING, MARGIN_LEVELS - 1).astype(np.uint8)


def margin_of_level(level: float) -> float:
    return float(_SMALLEST_MARGIN * 2 ** (level / _LEVELS_PER_DOUBLING))


@dataclass(frozen=True)
class Sureness:
    """What the reference must have for a difference to count as a fault."""

    margin: float
    min_area: float
    """A share of the frame."""


@dataclass(frozen=True)
class Mismatch:
    """An object that only one side has, or a region of scenery to which the two give different classes."""

    type: MismatchType
    class_name: str
    other_class: str | None
    """What the other side has there, if anything."""
    box_xyxy: Corners
    area: float
    """A share of the frame."""
    is_sure: bool
    frame: str = ""
    frame_index: int = 0

    def touches(self, other: "Mismatch") -> bool:
        """Whether the two are of one type and class, and their boxes overlap."""
        left, top = np.maximum(self.box_xyxy, other.box_xyxy)[:2]
        right, bottom = np.minimum(self.box_xyxy, other.box_xyxy)[2:]
        return (self.type, self.class_name) == (other.type, other.class_name) and bool(left < right and top < bottom)

    def in_words(self) -> str:
        left, top, _, _ = self.box_xyxy
        place = f"{self.area:.2%} of {self.frame} at x={left}, y={top}"
        if self.type == "phantom":
            return f"a phantom {self.class_name} covers {place}"
        if self.other_class is None:
            return f"{self.class_name} is lost on {place}"
        if self.type == "lost":
            return f"{self.class_name} is lost to {self.other_class} on {place}"
        return f"{self.class_name} becomes {self.other_class} on {place}"


@dataclass(frozen=True)
class FrameComparison:
    exact: Confusion
    beyond_ties: Confusion | None = None
    """With near-ties counted as equal. None if the reference does not tell them."""
    sure: Confusion | None = None
    """Only what the reference is sure of. None if it has no margins."""
    mismatches: Sequence[Mismatch] = ()
    lone_objects: Sequence[tuple[MismatchType, str]] = ()
    """The class of each whole object that only one side has, however sure the reference is."""
    changed_margins: NDArray[np.int64] | None = None
    """How many of the things that changed had each level of margin."""
    offsets: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For "across", "down", "size", "size.CLASS" or "score": the signed errors' sum in fixed point, and their count."""
    is_emptied: bool = False
    """The reference has several objects, and the candidate has none."""


@dataclass(frozen=True)
class LabelledObject:
    class_name: str
    box_xyxy: Corners
    area_px: float
    is_found: bool

    @property
    def size(self) -> str:
        """COCO's bands."""
        if self.area_px < 32**2:
            return "small"
        return "medium" if self.area_px < 96**2 else "large"
