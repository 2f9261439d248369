"""Looks for the cause of a mismatch by undoing each usual fault, and seeing whether the mismatch goes."""

from collections.abc import Callable
from itertools import product

import numpy as np

from ads.heads.scoring import SWAPPED_CHANNELS
from ads.imaging.images import Frame, Mask

_REMAINING = 0.3
"""The share of the mismatch that may be left, once its cause is undone."""
_REACH = 2


def likely_cause(mask_of: Callable[[Frame], Mask], frame_bgr: Frame, expected: Mask) -> str | None:
    """The frame and the expected mask have the size that the graph takes."""
    inner = np.s_[_REACH:-_REACH, _REACH:-_REACH]

    def mismatch(mask: Mask) -> int:
        return int(np.count_nonzero(mask[inner] != expected[inner]))

    mask = mask_of(frame_bgr)
    limit = _REMAINING * mismatch(mask)
    if limit < 1:
        return None
    if mismatch(mask_of(frame_bgr[..., ::-1])) <= limit:
        return SWAPPED_CHANNELS
    shifts = []
    for down, right in product(range(-_REACH, _REACH + 1), repeat=2):
        shifts.append((mismatch(_moved(mask, -down, -right)), down, right))
    for down, right in product((-1, 0, 1), repeat=2):  # A strided network's mask does not simply follow its frame.
        shifts.append((mismatch(mask_of(_moved(frame_bgr, -down, -right))), down, right))
    remaining, down, right = min(shifts)
    if remaining > limit:
        return None
    moves = []
    if right:
        moves.append(f"{abs(right)} px {'right' if right > 0 else 'left'}")
    if down:
        moves.append(f"{abs(down)} px {'down' if down > 0 else 'up'}")
    return f"The mask is shifted {' and '.join(moves)}: moved back, it agrees. Look at padding, cropping and resizing."


def _moved(image: Frame, down: int, right: int) -> Frame:
    rows = np.arange(image.shape[0]) - down
    columns = np.arange(image.shape[1]) - right
    return image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
