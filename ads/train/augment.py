"""Random scale, crop, flip and colour jitter."""

import cv2
import numpy as np

from ads.imaging.images import IGNORE, Frame, Mask, resize_frame, resize_nearest
from ads.spec.frame import Size

PADDING = 114

_SCALES = (0.7, 1.5)
_JITTER = 0.3
_LUMA_BGR = np.array([0.114, 0.587, 0.299])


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


def jitter(frame_bgr: Frame, rng: np.random.Generator) -> Frame:
    """Vary brightness, contrast, saturation and white balance, as one affine map of the colours."""
    brightness, contrast, saturation = rng.uniform(1 - _JITTER, 1 + _JITTER, 3)
    gains = brightness * rng.uniform(0.95, 1.05, (3, 1))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA_BGR)
    offset = np.full((3, 1), (1 - contrast) * (_LUMA_BGR @ cv2.mean(frame_bgr)[:3]))
    return np.asarray(cv2.transform(frame_bgr, gains * np.hstack([mix, offset])), np.uint8)
