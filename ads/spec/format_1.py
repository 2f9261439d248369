"""Translates between the two JSON forms of a card.

Format 2 has a table of heads. Format 1 has room for one head only, whose facts are spread over several keys. A card is
written in format 1 whenever that loses nothing, so that earlier releases can open the file.
"""

import copy
from typing import Any

from ads.spec.kinds import BOXES_KIND, KIND_OF_TASK, MASK_KIND, task_of

Json = dict[str, Any]

_JUDGED_KEYS = ("budget", "judged_against", "drop", "class_drop", "stray")
_LAYOUTS = {"nchw": "chw", "nhwc": "hwc"}

# Format 1 has no room for these keys, which always have these values there.
_FIXED_INPUT = {"placement": "centre", "fill": 127}
_FIXED_OWN = {"input_type": "float32", "is_grey": False}
_FIXED_DETECTOR = {"decoder": "yolov3", "reading": None, "across_classes": False}


def read_format_1(stored: Json) -> Json:
    card = copy.deepcopy(stored)
    del card["format"]
    kind = KIND_OF_TASK[card.pop("task", "segmentation")]
    name = card.pop("head", kind)
    detector = card.pop("detector", None)
    own: Json = card.get("own") or {}
    card["input"] |= _FIXED_INPUT
    if own:
        own |= _FIXED_OWN
    output = own.pop("output", None)
    mask_settings = {
        "values": own.pop("values", "logits"),
        "layout": _LAYOUTS[own.pop("output_layout", "nchw")],
        "align_corners": False,
        "scenery": card.pop("scenery", None),
        "grid": None,
    }
    head = {
        "kind": kind,
        "labels": card.pop("labels"),
        "outputs": [] if output is None else [output],
        "settings": mask_settings if kind == MASK_KIND else detector | _FIXED_DETECTOR,
    }
    quantisation = card.get("quantisation")
    if quantisation is not None:
        quantisation["heads"] = {name: {key: quantisation.pop(key) for key in _JUDGED_KEYS if key in quantisation}}
    return {"heads": {name: head}, **card}


def write_format_1(card: Json) -> Json | None:
    """Return the card in format 1, or None if that format cannot hold all of it."""
    stored = copy.deepcopy(card)
    name, head = stored.pop("heads").popitem()
    kind = head["kind"]
    settings = head["settings"]
    if kind not in KIND_OF_TASK.values() or _has_newer_values(card, kind, settings):
        return None
    stored["input"] = _without(stored["input"], _FIXED_INPUT)
    stored = {"labels": head["labels"], **stored, "task": task_of(kind), "detector": None, "format": 1}
    if name != kind:
        stored["head"] = name
    if kind == BOXES_KIND:
        stored["detector"] = _without(settings, _FIXED_DETECTOR)
    if settings.get("scenery") is not None:
        stored["scenery"] = settings["scenery"]
    if stored["own"] is not None:
        stored["own"] = _without(stored["own"], _FIXED_OWN)
        stored["own"]["output"] = next(iter(head["outputs"]), None)
        stored["own"]["values"] = settings.get("values", "logits")
        stored["own"]["output_layout"] = "nhwc" if settings.get("layout") == "hwc" else "nchw"
    if stored["quantisation"] is not None:
        stored["quantisation"].update(stored["quantisation"].pop("heads")[name])
    return stored if read_format_1(stored) == card else None


def _has_newer_values(card: Json, kind: str, settings: Json) -> bool:
    """Tell whether a key that format 1 has holds a value that its readers do not know."""
    if card["own"] is not None and card["own"]["input_layout"] not in _LAYOUTS:
        return True
    is_plain_mask = card["input"]["resize"] == "stretch" and settings.get("values") in ("logits", "probabilities")
    return kind == MASK_KIND and not is_plain_mask


def _without(table: Json, keys: Json) -> Json:
    return {key: value for key, value in table.items() if key not in keys}
