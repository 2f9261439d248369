"""The arithmetics that a file can run in, and how far each may stray from the source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class ParityLimits(NamedTuple):
    """The least agreement that the default gate accepts."""

    overall: float
    frame: float
    each_class: float


class Span(NamedTuple):
    """A tolerance follows what export measured, but never goes below `least` or above `ceiling`."""

    least: float
    ceiling: float


def _fixed(**tolerances: float) -> dict[str, Span]:
    return {name: Span(value, value) for name, value in tolerances.items()}


@dataclass(frozen=True)
class Precision:
    name: str
    pixel_parity: ParityLimits
    object_parity: ParityLimits
    """A frame may have one object only, so at a lower precision no frame is judged by itself."""
    pixel_tolerances: Mapping[str, Span]
    """By the figures of `Stray`. A figure that is not here is not checked."""
    object_tolerances: Mapping[str, Span]
    object_overlap: float
    """Two objects are the same at this overlap, if their scores differ by at most the share `score_tolerance`."""
    score_tolerance: float
    self_test_tolerance: float
    layer_error: float
    """A layer is at fault if its error is above this, and `layer_jump` times that of any layer before it."""
    layer_jump: float
    moved_cells: float
    """The share of an unpooled plane that rounding may move, by changing a pooling winner now and then."""
    min_differing_objects: int = 2
    """A class of objects is judged by itself only if at least so many of them differ."""
    is_quantised: bool = False
    self_test_slack: float = 0.0
    """A file's self-test was made in the file's own precision. A run in this one may miss its limit by this share."""
    self_test_class_slack: float = 0.0
    """The same, for the limit of each class."""


FP32 = Precision(
    "fp32",
    pixel_parity=ParityLimits(0.999, 0.995, 0.98),
    object_parity=ParityLimits(0.999, 0.99, 0.98),
    pixel_tolerances=_fixed(margin=0.1, area=0.0003, shift=0.2, size=0.5, score=0.01, flicker=0.002),
    object_tolerances=_fixed(margin=0.05, area=0, shift=0.005, size=0.005, score=0.005, flicker=0.05),
    object_overlap=0.99,
    score_tolerance=0.005,
    self_test_tolerance=0.005,
    layer_error=1e-4,
    layer_jump=30,
    moved_cells=2e-3,
)
FP16 = Precision(
    "fp16",
    pixel_parity=ParityLimits(0.99, 0.95, 0.8),
    object_parity=ParityLimits(0.95, 0.0, 0.8),
    pixel_tolerances=_fixed(margin=0.3, area=0.0006, shift=0.2, size=0.5, score=0.02, flicker=0.005),
    object_tolerances=_fixed(margin=0.3, area=0, shift=0.01, size=0.02, score=0.02, flicker=0.1),
    object_overlap=0.9,
    score_tolerance=0.05,
    self_test_tolerance=0.01,
    layer_error=1e-2,
    layer_jump=10,
    moved_cells=0.05,
)
# It keeps 8 significant bits, where FP16 keeps 11. No file is stored in it: a runtime is asked for it.
# Sound networks agree on 99.3% of pixels or more, and on 97% of boxes. On the test frame they agree on 93% and 85%.
BF16 = Precision(
    "bf16",
    pixel_parity=ParityLimits(0.98, 0.93, 0.65),
    object_parity=ParityLimits(0.9, 0.0, 0.6),
    pixel_tolerances=_fixed(margin=0.6, area=0.001, shift=0.2, size=0.5, score=0.02, flicker=0.01),
    object_tolerances=_fixed(margin=0.8, area=0, shift=0.04, size=0.05, score=0.06, flicker=0.3),
    object_overlap=0.8,
    score_tolerance=0.2,
    self_test_tolerance=0.01,
    layer_error=5e-2,
    layer_jump=10,
    moved_cells=0.2,
    min_differing_objects=5,
    self_test_slack=0.15,
    self_test_class_slack=0.6,
)
# Sound INT8 graphs agree on 87 to 99% of pixels, so each is held to what export measured of it.
INT8 = Precision(
    "int8",
    pixel_parity=ParityLimits(0.8, 0.5, 0.25),
    object_parity=ParityLimits(0.7, 0.0, 0.25),
    pixel_tolerances={
        "margin": Span(0.1, 2.5),
        "area": Span(0.002, 0.002),
        "changed": Span(0.1, 0.2),
        "frame_changed": Span(0.25, 0.5),
        "sure_changed": Span(0.005, 0.02),
        "sure_frame_changed": Span(0.06, 0.1),
        "sure_class_changed": Span(0.3, 0.5),
        "shift": Span(0.25, 0.4),
        "size": Span(0.85, 0.85),
        "score": Span(0.05, 0.1),
        "flicker": Span(0.02, 0.1),
        "stand_in_drop": Span(0.1, 0.35),
    },
    object_tolerances={
        "margin": Span(1.2, 1.8),
        "area": Span(0.001, 0.005),
        "changed": Span(0.3, 0.4),
        "shift": Span(0.02, 0.04),
        "size": Span(0.05, 0.1),
        "score": Span(0.1, 0.2),
        "flicker": Span(0.3, 0.5),
        "stand_in_drop": Span(0.25, 0.35),
    },
    object_overlap=0.5,
    score_tolerance=0.5,
    self_test_tolerance=0.02,
    layer_error=0.25,
    layer_jump=4,
    moved_cells=1.0,
    min_differing_objects=10,
    is_quantised=True,
)

PRECISIONS = {precision.name: precision for precision in (FP32, FP16, BF16, INT8)}
"""The most precise comes first."""


def effective_precision(*names: str | None) -> Precision:
    """Return the least precise of those named, such as a file's own and the one that a runtime was asked for.

    A precision that a runtime chose by itself is never passed here, or it would loosen its own limits.
    """
    named = [precision for name, precision in PRECISIONS.items() if name in names]
    return named[-1] if named else FP32
