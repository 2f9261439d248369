"""The classes of a head or of a dataset."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ads.base.errors import InputError

MAX_CLASSES = 255  # Masks are uint8, and 255 marks unlabelled pixels.

Colour = tuple[int, int, int]

_UNUSED = re.compile(r"n/a( #\d+)?|__background__", re.IGNORECASE)
_OLDER_NAMES = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


@dataclass(frozen=True)
class Labels:
    """The classes in id order, and the colours that they are drawn in."""

    names: tuple[str, ...]
    colours_rgb: tuple[Colour, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.names) <= MAX_CLASSES:
            raise InputError(f"A model needs 1 to {MAX_CLASSES} classes, not {len(self.names)}.")
        if not len(set(self.names)) == len(self.names) == len(self.colours_rgb):
            raise InputError("Each class needs a name of its own and one colour.")

    def __len__(self) -> int:
        return len(self.names)

    def means_the_same(self, other: "Labels") -> bool:
        """Compare in any letter case, and under COCO's names or the older ones that Darknet and VOC have for them."""
        return list(map(_meaning, self.names)) == list(map(_meaning, other.names))


def is_unused(name: str) -> bool:
    """Tell whether a name only holds the place of an id that a detector never gives."""
    return _UNUSED.fullmatch(name) is not None


def with_unused_numbered(names: Iterable[str]) -> list[str]:
    """Give each "N/A" a name of its own."""
    return [f"N/A #{place}" if name.upper() == "N/A" else name for place, name in enumerate(names)]


def _meaning(name: str) -> str:
    plain = re.sub(r"[-_ ]", "", name.lower())
    return _OLDER_NAMES.get(plain, plain)
