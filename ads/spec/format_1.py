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


def read_format_1(stored: Json) -> Json:
    card = copy.deepcopy(stored)
    del card["format"]
    kind = KIND_OF_TASK[card.pop("task", "segmentation")]
    name = card.pop("head", kind)
    detector = card.pop("detector", None)
    own = card.get("own") or {}
    output = own.pop("output", None)
    mask_settings = {
        "values": own.pop("values", "logits"),
        "layout": _LAYOUTS[own.pop("output_layout", "nchw")],
        "align_corners": False,
        "scenery": card.pop("scenery", None),
    }
    head = {
        "kind": kind,
        "labels": card.pop("labels"),
        "outputs": [] if output is None else [output],
        "settings": mask_settings if kind == MASK_KIND else {**detector, "decoder": "yolov3"},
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
    if kind not in KIND_OF_TASK.values():
        return None
    stored = {"labels": head["labels"], **stored, "task": task_of(kind), "detector": None, "format": 1}
    if name != kind:
        stored["head"] = name
    if kind == BOXES_KIND:
        stored["detector"] = {key: value for key, value in settings.items() if key != "decoder"}
    if settings.get("scenery") is not None:
        stored["scenery"] = settings["scenery"]
    if stored["own"] is not None:
        stored["own"]["output"] = next(iter(head["outputs"]), None)
        stored["own"]["values"] = settings.get("values", "logits")
        stored["own"]["output_layout"] = "nhwc" if settings.get("layout") == "hwc" else "nchw"
    if stored["quantisation"] is not None:
        stored["quantisation"].update(stored["quantisation"].pop("heads")[name])
    return stored if read_format_1(stored) == card else None
