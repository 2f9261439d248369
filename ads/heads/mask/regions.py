"""The connected regions of a mask."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ads.base.arguments import NOT_NEGATIVE
from ads.base.errors import InputError
from ads.base.text import plain_name
from ads.imaging.images import Mask
from ads.spec.labels import Labels

Classes = str | int | Iterable[str | int]

# Scenery is named rather than objects, so that a class that we have never heard of is listed, not lost.
_SCENERY = re.compile(
    "background|bridge|building|ego vehicle|fence|ground|guard rail|lane markings?|own car|parking|pavement|pole|"
    "polegroup|rail track|road|sidewalk|sky|terrain|tree|tunnel|undrivable|unlabell?ed|vegetation|void|wall"
)


@dataclass(frozen=True)
class Region:
    """Pixels of one class that touch, at a side or a corner. Objects that overlap in the frame make one region."""

    class_id: int
    class_name: str
    box_xyxy: tuple[int, int, int, int]
    """In the frame's pixels. The right and bottom edges are just outside, as in a slice."""
    area: int
    """In pixels."""


def find_regions(mask: Mask, labels: Labels, classes: Classes, min_area: int) -> list[Region]:
    NOT_NEGATIVE.check(min_area=min_area)
    regions = []
    for class_id in _class_ids(labels, classes):
        inside = mask == class_id
        if not inside.any():
            continue
        statistics = cv2.connectedComponentsWithStats(inside.view(np.uint8), connectivity=8)[2][1:]
        for left, top, width, height, area in statistics[statistics[:, cv2.CC_STAT_AREA] >= min_area].tolist():
            regions.append(Region(class_id, labels.names[class_id], (left, top, left + width, top + height), area))
    return sorted(regions, key=lambda region: -region.area)


def object_classes(labels: Labels, scenery: Collection[str] | None) -> list[int]:
    """Return the ids of the classes that are not scenery, which by default is known by its usual names."""
    if scenery is None:
        scenery = [name for name in labels.names if _SCENERY.fullmatch(plain_name(name))]
    return [class_id for class_id, name in enumerate(labels.names) if name not in scenery]


def _class_ids(labels: Labels, classes: Classes) -> list[int]:
    """Each class is given by its id, or by its name in any letter case."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        classes = [classes]
    ids: set[int] = set()
    for given in classes:
        key = plain_name(given) if isinstance(given, str) else given
        matches = {class_id for class_id, name in enumerate(labels.names) if key in (class_id, plain_name(name))}
        if not matches:
            raise InputError(f"The model has no class {given!r}. It has: {', '.join(labels.names)}.")
        ids |= matches
    return sorted(ids)
