"""The self-test of a mask: the pixels that keep their class under faint noise, on every runtime."""

import base64
from collections.abc import Sequence

import numpy as np

from ads.base.errors import CheckFailedError
from ads.heads.head import Expected
from ads.imaging.images import IGNORE, Mask, decode_png, encode_image
from ads.spec.precision import Precision

_HELD_OUT_FRAMES = 2
_MARGIN = 3
_MAX_TOLERANCE = 0.5


def make(exact: Sequence[Mask], noisy: Sequence[Mask], precision: Precision) -> Expected:
    """The last noisy masks are held out. They show how many of the steady pixels still move, which sets the limit."""
    steady = (np.array([*exact, *noisy[:-_HELD_OUT_FRAMES]]) == exact[0]).all(axis=0)
    if not steady.any():
        raise CheckFailedError("Its masks change at every pixel under faint noise.")
    expected: Mask = np.where(steady, exact[0], IGNORE).astype(np.uint8)
    moved = max(1 - agreement(expected, mask) for mask in noisy[-_HELD_OUT_FRAMES:])
    tolerance = min(max(_MARGIN * moved, precision.self_test_tolerance), _MAX_TOLERANCE)
    return {
        "mask_png": base64.b64encode(encode_image(expected, ".png")).decode(),
        "min_agreement": round(1 - tolerance, 4),
        "boxes": None,
        "score_threshold": None,
    }


def stored_mask(expected: Expected) -> Mask:
    return decode_png(base64.b64decode(expected["mask_png"]))


def agreement(expected: Mask, mask: Mask) -> float:
    """Take the worse of the commonest class and all the others, since a mask of one class must never pass."""
    tested = expected != IGNORE
    commonest = expected == np.bincount(expected[tested]).argmax()
    groups = (commonest, tested & ~commonest)
    return min(float(np.mean((mask == expected)[pixels])) for pixels in groups if pixels.any())
