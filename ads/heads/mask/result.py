"""The result of segmenting one frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import FrameError, InputError
from ads.heads.mask.regions import Classes, Region, find_regions
from ads.imaging.drawing import overlay
from ads.imaging.images import Frame, Mask, require_frame, resize_nearest, size_of
from ads.runtimes.adapter import CONFIDENCE, MASK, PROBABILITIES, Outputs
from ads.spec.card import Card, Labels, Size


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Its arrays belong to the caller: no later frame changes them."""

    mask: Mask
    """Class ids, at the size of the frame."""
    labels: Labels = field(repr=False)
    confidence: NDArray[np.float32] | None = None
    """The winning class's probability at each pixel, from a file exported with `--scores`."""
    probabilities: NDArray[np.float32] | None = field(default=None, repr=False)
    """From such a file too: classes x height x width, at the size that the network saw."""
    frame_bgr: Frame | None = field(default=None, repr=False)
    """From `Model.stream`, a copy of the frame."""
    frame_index: int | None = None
    """From `Model.stream`, the frame's place in its source, dropped frames included."""

    @classmethod
    def from_outputs(cls, outputs: Outputs, card: Card, frame_size: Size) -> "Segmentation":
        confidence = resize_nearest(outputs[CONFIDENCE][0], frame_size) if CONFIDENCE in outputs else None
        probabilities = outputs[PROBABILITIES][0] if PROBABILITIES in outputs else None
        return cls(resize_nearest(outputs[MASK][0], frame_size), card.labels, confidence, probabilities)

    @property
    def frame_size(self) -> Size:
        return size_of(self.mask)

    def as_record(self, min_area: int = 1) -> dict[str, Any]:
        """For JSON."""
        return {"regions": self.regions(min_area=min_area)}

    def regions(self, classes: Classes | None = None, min_area: int = 1) -> list[Region]:
        """Largest first. By default, of every class but scenery: so people, vehicles, signs and lights."""
        return find_regions(self.mask, self.labels, classes, min_area)

    def draw(self, frame_bgr: Frame | None = None, *, opacity: float = 0.5, legend: bool = True) -> Frame:
        """A new BGR picture of the mask over the frame. With no frame, given or streamed, of the mask alone."""
        if not (isinstance(opacity, int | float | np.number) and 0 <= opacity <= 1):
            raise InputError(f"opacity is {opacity!r}. Give a number from 0 to 1.")
        frame_bgr = self.frame_bgr if frame_bgr is None else frame_bgr
        if frame_bgr is None:
            frame_bgr, opacity = np.zeros((*self.mask.shape, 3), np.uint8), 1.0
        require_frame(frame_bgr)
        if size_of(frame_bgr) != size_of(self.mask):
            raise FrameError(
                f"The frame is {size_of(frame_bgr)} and the mask {size_of(self.mask)}. Pass its own frame."
            )
        return overlay(frame_bgr, self.mask, self.labels, opacity, legend)
