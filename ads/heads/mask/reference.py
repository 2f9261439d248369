"""The mask head in NumPy. It shares no code with the exported graph, which is checked against it."""

import cv2
import numpy as np

from ads.artifact.tensors import FINITE, Outputs
from ads.heads.head import MIN_PROBABILITY, Array
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.heads.mask.settings import OVER_HALF, MaskSettings, as_planes
from ads.imaging.images import IGNORE, resize_nearest
from ads.spec.frame import Input, Size


def read_scores(scores: Array, settings: MaskSettings, size: Size) -> Array:
    planes = as_planes(scores.astype(np.float32), settings.layout, settings.grid)
    if settings.has_ids:
        return resize_nearest(planes[0], size)[None, None]
    if settings.values == "sigmoid-logits":
        planes = np.exp(-np.logaddexp(0, -planes))
    if settings.align_corners:
        planes = _stretch(_stretch(planes, size.height, axis=1), size.width, axis=2)
    else:
        planes = np.array([cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR) for plane in planes])
    if settings.has_sigmoids:
        return np.concatenate([planes, np.full_like(planes[:1], OVER_HALF)])[None]
    are_shares = settings.values == "probabilities"
    if len(planes) == 1:
        first_class = 1 - planes if are_shares else np.zeros_like(planes)
        planes = np.concatenate([first_class, planes])
    if are_shares:
        planes = np.log(planes.clip(min=MIN_PROBABILITY))
    return planes[None]


def mask_outputs(logits: Array, spec: Input, settings: MaskSettings, classes: int, with_scores: bool) -> Outputs:
    planes = without_padding(logits, spec)
    is_finite = np.isfinite(planes).all()
    if settings.has_ids:
        class_ids = planes[0]
        is_finite = np.isin(class_ids, [*range(classes), IGNORE]).all()
    else:
        class_ids = planes.argmax(axis=0)
        class_ids[class_ids == classes] = IGNORE
    outputs = {MASK: resize_nearest(class_ids.astype(np.uint8), spec.frame_size)[None], FINITE: np.array([is_finite])}
    if with_scores and is_finite:
        shares = as_scores(planes, settings, classes)
        best = shares.max(axis=0)
        outputs[PROBABILITIES] = shares[None]
        confidence = np.maximum(best, 1 - best) if settings.has_sigmoids else best
        outputs[CONFIDENCE] = resize_nearest(confidence, spec.frame_size)[None]
    return outputs


def without_padding(logits: Array, spec: Input) -> Array:
    """Return the planes of the graph's frame, with neither padding nor the borders of a letterbox."""
    (width, height), left, top = spec.place_in_network(spec.frame_size)
    return logits[0, :, top : top + height, left : left + width]


def as_scores(planes: Array, settings: MaskSettings, classes: int) -> Array:
    """Return classes x height x width values from 0 to 1, whatever the head's planes hold."""
    if settings.has_ids:
        return (planes == np.arange(classes)[:, None, None]).astype(np.float32)
    return planes[:classes] if settings.has_sigmoids else softmax(planes)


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
