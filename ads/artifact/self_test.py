"""A generated frame and the answer that a file must give for it, kept in the file's metadata."""

from dataclasses import dataclass

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from ads.heads.boxes.result import Detections
from ads.heads.mask.result import Segmentation
from ads.imaging.boxes import Boxes
from ads.imaging.images import IGNORE, Frame, Mask
from ads.spec.card import Size

METADATA_KEY = "ads.self_test"

_MIN_OVERLAP = 0.7
_MAX_SCORE_FACTOR = 2


@dataclass(frozen=True)
class SelfTest:
    tile_png: bytes
    """Repeated from the top left corner, it fills the frame. A whole frame would outweigh a small network."""
    mask_png: bytes | None
    """At the frame's size, with `IGNORE` wherever rounding could change the answer."""
    min_agreement: float
    boxes: list[tuple[float, float, float, float, int, float]] | None = None
    """For a detector: the corners, class and score of those that rounding does not change."""
    score_threshold: float | None = None
    """Low enough for them, since a good detector sees little in a generated frame."""

    def frame(self, size: Size) -> Frame:
        return tiled(_decode(self.tile_png), size)

    def agreement(self, result: Segmentation | Detections) -> float:
        if isinstance(result, Segmentation):
            assert self.mask_png is not None
            return agreement(_decode(self.mask_png), result.mask)
        stored = np.array(self.boxes)
        return float(found_again(Boxes.of(stored[:, :4], stored[:, 4], stored[:, 5]), result.as_boxes()).mean())

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def tiled(tile_bgr: Frame, size: Size) -> Frame:
    return tile_bgr.take(range(size.height), axis=0, mode="wrap").take(range(size.width), axis=1, mode="wrap")


def agreement(expected: Mask, mask: Mask) -> float:
    """On the commonest class or on all the others, whichever is worse: a mask of one class must never pass."""
    commonest = expected == np.bincount(expected[expected != IGNORE]).argmax()
    others = ~commonest & (expected != IGNORE)
    return min(float(np.mean((mask == expected)[pixels])) for pixels in (commonest, others) if pixels.any())


def found_again(expected: Boxes, found: Boxes) -> NDArray[np.bool_]:
    alike = np.abs(np.log(expected.scores[:, None] / found.scores)) < np.log(_MAX_SCORE_FACTOR)
    return np.asarray(((expected.overlaps(found) >= _MIN_OVERLAP) & alike).any(axis=1))


def _decode(png: bytes) -> Frame:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED), np.uint8)
