"""What a user may say about a head of boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from ads.base.arguments import SHARE, as_list, one_of
from ads.base.errors import InputError
from ads.heads.boxes.decoders.finished import COLUMNS
from ads.heads.boxes.decoders.registry import decoder_names, find_decoder
from ads.spec.card import HeadCard
from ads.spec.detector import Detector, Reading, Scale
from ads.spec.kinds import BOXES_KIND
from ads.spec.labels import Labels, is_unused

SKIPPED_COLUMN = "skip"


def box_card(labels: Labels, scales: Sequence[Scale]) -> HeadCard:
    """Return the head of a YOLOv3 network."""
    return HeadCard(BOXES_KIND, labels).with_settings(Detector(tuple(scales)))


def configure_boxes(head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
    if not head.settings:
        head = _with_decoder(head, given)
    changes: dict[str, Any] = {}
    for key in ("score_threshold", "nms_iou"):
        if key in given:
            SHARE.require(key, given[key])
            changes[key] = float(given[key])
    if "nms" in given:
        changes["nms_in_graph"] = _flag("nms", given["nms"])
    return head.with_settings(structs.replace(head.settings_as(Detector), **changes))


def without_suppression(detector: Detector) -> Detector:
    return structs.replace(detector, nms_iou=1.0, max_boxes_per_class=detector.max_boxes)


def _with_decoder(head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
    if "decoder" not in given:
        raise InputError(
            f"Boxes need a decoder, one of: {', '.join(decoder_names())}. Add, for example, "
            f'decoder = "boxes", or for a mask leave out {", ".join(given)}.'
        )
    name = one_of("decoder", given["decoder"], decoder_names())
    reading = Reading(activation=one_of("activation", given.get("activation"), ["softmax", "sigmoid"]))
    if reading.activation is not None and name != "detr":
        raise InputError("activation is a key of the decoder detr. Leave it out.")
    if "transposed" in given and "columns" in given:
        raise InputError("columns is for finished detections, and transposed for any other output. Leave one out.")
    if "transposed" in given:
        reading = structs.replace(reading, form="transposed" if _flag("transposed", given["transposed"]) else "rows")
    if "columns" in given:
        reading = structs.replace(reading, form="finished", columns=_columns(given["columns"]))

    names = head.labels.names
    places = tuple(place for place, label in enumerate(names) if not is_unused(label))
    if len(places) < len(names):
        reading = structs.replace(reading, model_classes=len(names), class_places=places)
        colours = tuple(head.labels.colours_rgb[place] for place in places)
        head = replace(head, labels=Labels(tuple(names[place] for place in places), colours))
    decoder = find_decoder(name)
    detector = Detector(decoder=name, reading=reading)
    if _flag("across_classes", given.get("across_classes", decoder.suppresses_across_classes)):
        detector = structs.replace(detector, across_classes=True, max_boxes_per_class=detector.max_boxes)
    return head.with_settings(detector if decoder.needs_suppression else without_suppression(detector))


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} is {value!r}. Write true or false.")
    return value


def _columns(given: object) -> tuple[str, ...]:
    names = tuple(one_of("a column", name, [*COLUMNS, SKIPPED_COLUMN]) for name in as_list(given))
    if sorted(name for name in names if name != SKIPPED_COLUMN) != sorted(COLUMNS):
        raise InputError(f"columns must have each of {', '.join(COLUMNS)} once, and {SKIPPED_COLUMN} for any other.")
    return names
