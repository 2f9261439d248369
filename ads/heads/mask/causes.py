"""Looks for the cause of a mismatch by undoing each usual fault, and seeing whether the mismatch goes."""

from itertools import product

import numpy as np

from ads.imaging.images import Frame, Mask, resize_frame, resize_nearest
from ads.serve.model import Model

SWAPPED = "Red and blue are swapped: with the frame's channels reversed, the answers agree."

_REMAINING = 0.3
"""The share of the mismatch that may be left, once its cause is undone."""
_REACH = 2


def likely_cause(model: Model, frame_bgr: Frame, expected: Mask) -> str | None:
    size = model.card.input.frame_size
    frame_bgr, expected = resize_frame(frame_bgr, size), resize_nearest(expected, size)
    inner = np.s_[_REACH:-_REACH, _REACH:-_REACH]

    def mismatch(mask: Mask) -> int:
        return int(np.count_nonzero(mask[inner] != expected[inner]))

    mask = model.predict(frame_bgr).mask
    if (limit := _REMAINING * mismatch(mask)) < 1:
        return None
    if mismatch(model.predict(frame_bgr[..., ::-1]).mask) <= limit:
        return SWAPPED
    # Each shift in the mask, and one pixel in the frame, since a strided network's mask does not simply follow it.
    shifts = {
        (down, right): _moved(mask, -down, -right) for down, right in product(range(-_REACH, _REACH + 1), repeat=2)
    }
    scored = [(mismatch(moved), shift) for shift, moved in shifts.items()]
    for down, right in product((-1, 0, 1), repeat=2):
        scored.append((mismatch(model.predict(_moved(frame_bgr, -down, -right)).mask), (down, right)))
    left, (down, right) = min(scored)
    if left > limit:
        return None
    moves = [(right, "right", "left"), (down, "down", "up")]
    told = " and ".join(f"{abs(by)} px {forward if by > 0 else back}" for by, forward, back in moves if by)
    return f"The mask is shifted {told}: moved back, it agrees. Look at padding, cropping and resizing."


def _moved(image: Frame, down: int, right: int) -> Frame:
    rows, columns = (np.arange(side) - by for side, by in zip(image.shape, (down, right), strict=False))
    return image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
