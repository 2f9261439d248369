"""The arithmetics that a file can run in, and how far each may stray from the source."""

from dataclasses import dataclass
from typing import NamedTuple


class ParityLimits(NamedTuple):
    """The least agreement that the default gate accepts."""

    overall: float
    frame: float
    each_class: float


@dataclass(frozen=True)
class Precision:
    name: str
    pixel_parity: ParityLimits
    object_parity: ParityLimits
    """A frame may have one object only, so at a lower precision no frame is judged by itself."""
    object_overlap: float
    """Two objects are the same at this overlap, if their scores differ by at most the share `score_tolerance`."""
    score_tolerance: float
    self_test_tolerance: float
    layer_error: float
    """A layer is at fault if its error is above this, and `layer_jump` times that of any layer before it."""
    layer_jump: float
    moved_cells: float
    """The share of an unpooled plane that rounding may move, by changing a pooling winner now and then."""
    is_quantised: bool = False


FP32 = Precision(
    "fp32",
    pixel_parity=ParityLimits(0.999, 0.995, 0.98),
    object_parity=ParityLimits(0.999, 0.99, 0.98),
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
    object_overlap=0.9,
    score_tolerance=0.05,
    self_test_tolerance=0.01,
    layer_error=1e-2,
    layer_jump=10,
    moved_cells=0.05,
)
# Sound INT8 graphs agree on 87 to 99% of pixels, so here parity only tells a broken file.
INT8 = Precision(
    "int8",
    pixel_parity=ParityLimits(0.8, 0.5, 0.25),
    object_parity=ParityLimits(0.7, 0.0, 0.25),
    object_overlap=0.5,
    score_tolerance=0.5,
    self_test_tolerance=0.02,
    layer_error=0.25,
    layer_jump=4,
    moved_cells=1.0,
    is_quantised=True,
)

PRECISIONS = {precision.name: precision for precision in (FP32, FP16, INT8)}
"""The most precise comes first."""


def effective_precision(*names: str | None) -> Precision:
    """Return the least precise of those named, such as a file's own and the one that a runtime was asked for.

    A precision that a runtime chose by itself is never passed here, or it would loosen its own limits.
    """
    named = [precision for name, precision in PRECISIONS.items() if name in names]
    return named[-1] if named else FP32
