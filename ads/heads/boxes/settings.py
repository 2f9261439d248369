"""How a model's outputs are read as boxes."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ads.base.arguments import SHARE, one_of
from ads.base.errors import InputError
from ads.base.text import counted
from ads.heads.boxes.decoders.decoded import AlreadyDecoded
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.boxes.decoders.yolov3 import YoloV3
from ads.heads.head import Array, MisfitError
from ads.spec.card import HeadCard
from ads.spec.detector import Detector, Scale
from ads.spec.kinds import BOXES_KIND
from ads.spec.labels import Labels

DECODERS: dict[str, type[Decoder]] = {"yolov3": YoloV3, "boxes": AlreadyDecoded}
_DESCRIBABLE = ["boxes"]  # A description has no anchors.


_MAX_INVERTED_SHARE = 0.25
_MAX_FRACTION = 2


def box_card(labels: Labels, scales: Sequence[Scale]) -> HeadCard:
    """Return the head of a YOLOv3 network."""
    return HeadCard(BOXES_KIND, labels).with_settings(Detector(tuple(scales)))


def configure_boxes(head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
    changes: dict[str, Any] = {}
    if "decoder" not in given and not head.settings:
        raise InputError(f'Boxes need a decoder. Add decoder = "boxes", or for a mask leave out {", ".join(given)}.')
    if "decoder" in given:
        changes["decoder"] = one_of("decoder", given["decoder"], _DESCRIBABLE)
    for key in ("score_threshold", "nms_iou"):
        if key in given:
            SHARE.require(key, given[key])
            changes[key] = float(given[key])
    if "nms" in given:
        if not isinstance(given["nms"], bool):
            raise InputError(f"nms is {given['nms']!r}. Write true or false.")
        changes["nms_in_graph"] = given["nms"]
    return head.with_settings(msgspec.structs.replace(head.settings_as(Detector), **changes))


def recognise_boxes(head: HeadCard, outputs: Sequence[Array]) -> HeadCard:
    """Several outputs are read side by side, as when the corners and the scores come apart."""
    classes = len(head.labels)
    are_rows = all(each.dtype == np.float32 and each.ndim == 3 and len(each) == 1 for each in outputs)
    if (
        not are_rows
        or len({each.shape[1] for each in outputs}) > 1
        or sum(each.shape[2] for each in outputs) != 4 + classes
    ):
        raise MisfitError(
            f"For {counted(classes, 'label')} it must return FP32 of the shape (1, N, {4 + classes}), with corners and "
            f"then scores; or two outputs, of (1, N, 4) and (1, N, {classes})"
        )
    corners, scores = np.split(np.concatenate(outputs, axis=2)[0], [4], axis=1)
    if np.mean((corners[:, 2:] < corners[:, :2]).any(axis=1)) > _MAX_INVERTED_SHARE or corners.max() <= _MAX_FRACTION:
        raise MisfitError(
            "Its boxes must be left, top, right and bottom in pixels, and not a centre, a size or fractions"
        )
    if scores.min() < 0 or scores.max() > 1 + 1e-5:
        raise MisfitError("After the 4 corners it must return class scores from 0 to 1, as a sigmoid gives")
    return head
