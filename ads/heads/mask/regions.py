"""The connected regions of a mask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ads.base.errors import InputError
from ads.imaging.images import Mask
from ads.spec.card import Labels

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


def find_regions(mask: Mask, labels: Labels, classes: Classes | None, min_area: int) -> list[Region]:
    if not (isinstance(min_area, int | float | np.number) and min_area >= 0):
        raise InputError(f"min_area is {min_area!r}. Give a number of pixels.")
    regions = []
    for class_id in class_ids(labels, classes):
        if not (inside := mask == class_id).any():
            continue
        statistics = cv2.connectedComponentsWithStats(inside.view(np.uint8), connectivity=8)[2][1:]
        for left, top, width, height, area in statistics[statistics[:, cv2.CC_STAT_AREA] >= min_area].tolist():
            regions.append(Region(class_id, labels.names[class_id], (left, top, left + width, top + height), area))
    return sorted(regions, key=lambda region: -region.area)


def class_ids(labels: Labels, classes: Classes | None) -> list[int]:
    """Those of the classes given, by id or by name in any letter case, or else of all that are not scenery."""
    plain = [_plain(name) for name in labels.names]
    if classes is None:
        return [index for index, name in enumerate(plain) if not _SCENERY.fullmatch(name)]
    ids: set[int] = set()
    for given in classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]:
        key = _plain(given) if isinstance(given, str) else given
        if not (matches := {index for index, name in enumerate(plain) if key in (index, name)}):
            raise InputError(f"The model has no class {given!r}. It has: {', '.join(labels.names)}.")
        ids |= matches
    return sorted(ids)


def _plain(name: str) -> str:
    return " ".join(name.lower().replace("_", " ").replace("-", " ").split())
