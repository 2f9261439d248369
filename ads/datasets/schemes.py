"""Label schemes: what the values in a mask mean. A scheme is declared, and never guessed from the values."""

import colorsys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.imaging.images import IGNORE, Mask, MaskFile, read_mask_file
from ads.spec.labels import Colour, Labels

VOID = "void"
_LISTED = 6
_MAX_ID = 65535


@dataclass(frozen=True)
class Row:
    """One meaning of a mask's pixel. Rows with one name make one class, and those named `VOID` make none."""

    name: str
    id: int | None = None
    colour_rgb: Colour | None = None


@dataclass(frozen=True)
class Scheme:
    name: str
    labels: Labels
    ids: Mapping[int, int]
    """From a stored id to its class, or to `IGNORE`."""
    colours: Mapping[Colour, int]
    """The same for colour masks."""
    prefers_colours: bool = False
    """Only colours were declared, so `ids` is no more than the order of the rows."""

    @classmethod
    def of(cls, name: str, rows: Iterable[Row], void: str | None = VOID) -> "Scheme":
        rows = list(rows)
        firsts = {row.name: row for row in reversed(rows) if row.name != void}
        names = tuple(dict.fromkeys(row.name for row in rows if row.name != void))
        drawn = tuple(firsts[each].colour_rgb or spare_colour(place) for place, each in enumerate(names))
        labels = Labels(names, drawn)
        class_of = {VOID: IGNORE} | {each: place for place, each in enumerate(names)}
        numbered = any(row.id is not None for row in rows)
        if numbered:
            ids = {row.id: class_of[row.name] for row in rows if row.id is not None}
        else:
            ids = {place: class_of[row.name] for place, row in enumerate(rows)}
        colours = {row.colour_rgb: class_of[row.name] for row in rows if row.colour_rgb is not None}
        if numbered or (IGNORE,) * 3 not in colours:
            ids.setdefault(IGNORE, IGNORE)
        return cls(name, labels, ids, colours, prefers_colours=bool(colours) and not numbered)

    def read_mask(self, path: Path) -> Mask:
        stored = read_mask_file(path)
        if stored.kind == "grey" and self.prefers_colours:
            return self._grey_ids_or_colours(stored, path)
        if stored.kind == "colour" and self.colours:
            # Ids that were saved in three equal channels are still ids, where ids were declared.
            if self.prefers_colours or not stored.is_grey or not self._knows_ids(stored.ids()):
                return self._from_colours(stored, path)
        elif stored.kind == "palette" and self.prefers_colours:  # An optimiser may have put the palette in any order.
            return self._from_colours(stored, path)
        elif stored.kind == "colour" and not stored.is_grey:
            raise InputError(f"The mask {path} holds colours, and {self.name} gives none. List each class's colour.")
        return self.from_ids(stored.ids(), path)

    def stored_ids(self, labels: Labels) -> NDArray[np.uint8]:
        """Return, for each of another model's classes, the id that this scheme stores for the class of that name."""
        by_name: dict[str, int] = {}
        for stored, place in self.ids.items():
            if place != IGNORE and stored <= IGNORE:
                by_name.setdefault(self.labels.names[place].lower(), stored)
        if missing := [name for name in labels.names if name.lower() not in by_name]:
            raise InputError(
                f"{self.name} has no 8-bit id for the model's {', '.join(missing)}. Choose other {option('labels')}."
            )
        return np.array([by_name[name.lower()] for name in labels.names], np.uint8)

    def _knows_ids(self, ids: NDArray[Any]) -> bool:
        return bool(np.isin(ids, list(self.ids)).all())

    def from_ids(self, ids: NDArray[Any], path: Path) -> Mask:
        table = np.full(_MAX_ID + 2, -1, np.int16)
        table[list(self.ids)] = list(self.ids.values())
        mask = table[ids if ids.dtype == np.uint8 else ids.astype(np.int64).clip(-1, _MAX_ID + 1)]
        if mask.min() < 0:
            listed = ", ".join(map(str, np.unique(ids[mask < 0])[:_LISTED]))
            raise InputError(
                f"The mask {path} holds illegal ids: {listed}. {self.name} has {_ranges(self.ids)}. "
                f"Correct the mask, or declare its ids with {option('labels')}."
            )
        return mask.astype(np.uint8)

    def _from_colours(self, stored: MaskFile, path: Path) -> Mask:
        packed = _pack(stored.colours_rgb())
        known = sorted(self.colours)
        keys = _pack(np.array(known, np.uint8))
        places = np.searchsorted(keys, packed).clip(max=len(known) - 1)
        unknown = keys[places] != packed
        if unknown.any():
            found, counts = np.unique(packed[unknown], return_counts=True)
            listed = ", ".join(f"#{found[at]:06x} ({counts[at]} pixels)" for at in np.argsort(-counts)[:_LISTED])
            row, column = np.unravel_index(unknown.argmax(), unknown.shape)
            holds_ids = stored.kind == "palette" or stored.is_grey
            raise InputError(
                f"The mask {path} holds colours that {self.name} does not list: {listed}; the first is at x={column}, "
                f"y={row}. Correct the mask, or list the colour as a class or as void."
                + (" If its values are class ids, give each class its id." if holds_ids else "")
            )
        return np.array([self.colours[colour] for colour in known], np.uint8)[places]

    def _grey_ids_or_colours(self, stored: MaskFile, path: Path) -> Mask:
        ids = stored.ids()
        values = np.unique(ids).tolist()
        as_ids = [self.ids.get(each) for each in values]
        as_colours = [self.colours.get((each,) * 3) for each in values]
        if None in as_colours:
            return self.from_ids(ids, path)
        if None not in as_ids and as_ids != as_colours:
            raise InputError(
                f"The grey mask {path} may hold ids or colours, which differ in {self.name}. Give each class its id."
            )
        return self._from_colours(stored, path)


def _pack(colours_rgb: NDArray[np.uint8]) -> NDArray[np.uint32]:
    red, green, blue = (colours_rgb[..., channel].astype(np.uint32) for channel in range(3))
    return (red << 16 | green << 8 | blue).astype(np.uint32)


def _ranges(ids: Iterable[int]) -> str:
    known = set(ids)
    starts = sorted(each for each in known if each - 1 not in known)
    ends = sorted(each for each in known if each + 1 not in known)
    return ", ".join(f"{start} to {end}" if end > start else str(end) for start, end in zip(starts, ends, strict=True))


def spare_colour(place: int) -> Colour:
    """Return a colour for a class that has none. Hues are a golden angle apart, so that neighbours differ most."""
    red, green, blue = colorsys.hsv_to_rgb(place * 0.381966 % 1, 0.8, 0.95 - 0.2 * (place // 8 % 3))
    return round(255 * red), round(255 * green), round(255 * blue)
