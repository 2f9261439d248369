"""The mask head in NumPy. It shares no code with the exported graph, which is checked against it."""

import cv2
import numpy as np

from ads.artifact.tensors import FINITE, Outputs
from ads.heads.head import MIN_PROBABILITY, Array
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.heads.mask.settings import MaskSettings, as_planes
from ads.imaging.images import resize_nearest
from ads.spec.frame import Input, Size


def read_scores(scores: Array, settings: MaskSettings, size: Size) -> Array:
    planes = as_planes(scores.astype(np.float32), settings.layout)
    if settings.align_corners:
        planes = _stretch(_stretch(planes, size.height, axis=1), size.width, axis=2)
    else:
        planes = np.array([cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR) for plane in planes])
    are_shares = settings.values == "probabilities"
    if len(planes) == 1:
        first_class = 1 - planes if are_shares else np.zeros_like(planes)
        planes = np.concatenate([first_class, planes])
    if are_shares:
        planes = np.log(planes.clip(min=MIN_PROBABILITY))
    return planes[None]


def mask_outputs(logits: Array, spec: Input, with_scores: bool) -> Outputs:
    planes = without_padding(logits, spec)
    is_finite = np.isfinite(planes).all()
    mask = resize_nearest(planes.argmax(axis=0).astype(np.uint8), spec.frame_size)
    outputs = {MASK: mask[None], FINITE: np.array([is_finite])}
    if with_scores and is_finite:
        shares = softmax(planes)
        outputs[PROBABILITIES] = shares[None]
        outputs[CONFIDENCE] = resize_nearest(shares.max(axis=0), spec.frame_size)[None]
    return outputs


def without_padding(logits: Array, spec: Input) -> Array:
    return logits[0, :, : spec.size.height, : spec.size.width]


def softmax(planes: Array) -> Array:
    powers = np.exp(planes - planes.max(axis=0))
    return powers / powers.sum(axis=0)


def _stretch(planes: Array, length: int, axis: int) -> Array:
    """Interpolate along one axis, so that the first cell and the last stay at the ends."""
    places = np.linspace(0, planes.shape[axis] - 1, length)
    before = planes.take(np.floor(places).astype(int), axis)
    after = planes.take(np.ceil(places).astype(int), axis)
    weights = np.expand_dims(places % 1, [other for other in range(3) if other != axis]).astype(np.float32)
    return before + weights * (after - before)
