"""Random scale, crop, flip and colour jitter, and the mixing of two crops."""

import cv2
import numpy as np

from ads.imaging.images import IGNORE, Frame, Mask, resize_frame, resize_nearest
from ads.spec.frame import Size
from ads.spec.origin import LUMA_RGB

PADDING = 114

_SCALES = (0.7, 1.5)
_JITTER = 0.3
_PASTED_SIDES = (0.4, 0.9)
_LUMA_BGR = np.array(LUMA_RGB[::-1])


def augment(
    frame_bgr: Frame, mask: Mask, size: Size, crop: Size, rng: np.random.Generator, varied: bool = True
) -> tuple[Frame, Mask]:
    """Return a random view of a sample, scaled about `size`. Where it is smaller than `crop`, the rest is void.

    Unless it is `varied`, only the place of the crop is random.
    """
    scale = np.exp(rng.uniform(*np.log(_SCALES))) if varied else 1
    scaled = Size(max(1, round(size.width * scale)), max(1, round(size.height * scale)))
    left = rng.integers(max(scaled.width - crop.width, 0) + 1)
    top = rng.integers(max(scaled.height - crop.height, 0) + 1)
    window = np.s_[top : top + crop.height, left : left + crop.width]
    frame_bgr = resize_frame(frame_bgr, scaled)[window]
    frame_bgr = jitter(frame_bgr, rng) if varied else frame_bgr
    mask = resize_nearest(mask, scaled)[window]
    padding = ((0, crop.height - mask.shape[0]), (0, crop.width - mask.shape[1]))
    frame_bgr = np.pad(frame_bgr, (*padding, (0, 0)), constant_values=PADDING)
    mask = np.pad(mask, padding, constant_values=IGNORE)
    if varied and rng.random() < 0.5:
        return frame_bgr[:, ::-1].copy(), mask[:, ::-1].copy()
    return frame_bgr, mask


def paste(view: tuple[Frame, Mask], other: tuple[Frame, Mask], rng: np.random.Generator) -> tuple[Frame, Mask]:
    """Return the view with a part of another in it: a rectangle (CutMix), or half of its classes (ClassMix)."""
    frame_bgr, mask = view
    other_bgr, other_mask = other
    if rng.random() < 0.5:
        height, width = np.rint(rng.uniform(*_PASTED_SIDES, 2) * mask.shape).astype(int)
        top = rng.integers(mask.shape[0] - height + 1)
        left = rng.integers(mask.shape[1] - width + 1)
        pasted = np.zeros_like(mask)
        pasted[top : top + height, left : left + width] = 1
    else:
        is_chosen = rng.integers(2, size=IGNORE + 1, dtype=np.uint8)
        is_chosen[IGNORE] = 0
        pasted = is_chosen[other_mask]
    mixed_bgr = cv2.copyTo(other_bgr, pasted, frame_bgr.copy())
    return np.asarray(mixed_bgr, np.uint8), np.where(pasted, other_mask, mask)


def jitter(frame_bgr: Frame, rng: np.random.Generator) -> Frame:
    """Vary brightness, contrast, saturation and white balance, as one affine map of the colours."""
    brightness, contrast, saturation = rng.uniform(1 - _JITTER, 1 + _JITTER, 3)
    gains = brightness * rng.uniform(0.95, 1.05, (3, 1))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA_BGR)
    offset = np.full((3, 1), (1 - contrast) * (_LUMA_BGR @ cv2.mean(frame_bgr)[:3]))
    return np.asarray(cv2.transform(frame_bgr, gains * np.hstack([mix, offset])), np.uint8)
