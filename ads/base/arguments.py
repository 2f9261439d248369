"""Names and checks the arguments of the public calls.

Each argument has one name, such as `min_agreement`. A message gives it in that form to a Python caller, and as
`--min-agreement` on the command line.
"""

import math
import numbers
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ads.base.errors import InputError

PathLike = str | os.PathLike[str]

_OTHER_FLAGS = {"folder": "-o", "output": "-o", "options": "--option"}
_uses_flags = False


def option(name: str, value: object = None) -> str:
    """Write an argument, perhaps with a value, as the caller would type it."""
    if not _uses_flags:
        if value is None:
            return f"`{name}`"
        return f"`{name}={value!r}`"
    dashed = name.replace("_", "-")
    if value is False:
        return f"--no-{dashed}"
    flag = _OTHER_FLAGS.get(name, f"--{dashed}")
    if value is None or value is True:
        return flag
    return f"{flag} {value}"


def uses_flags() -> bool:
    return _uses_flags


@contextmanager
def named_as_flags(enabled: bool = True) -> Iterator[None]:
    """Make `option` write the flags of the command line, in every thread."""
    global _uses_flags
    before = _uses_flags
    _uses_flags = enabled
    try:
        yield
    finally:
        _uses_flags = before


def refuse_given(given: Mapping[str, object], reason: str) -> None:
    """Raise for the first argument that has a value. `reason` completes a sentence that starts with its name."""
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{option(name, value if isinstance(value, bool) else None)} {reason}")


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True)
class Bounds:
    """The numbers that an argument or a key may have."""

    wanted: str
    """The same in words, for the message."""
    least: float
    most: float = math.inf
    whole: bool = False
    excluded: tuple[float, ...] = ()

    def require(self, title: str, value: Any) -> None:
        """Raise unless `value` is in the range. `title` names it in the message."""
        fits = is_number(value) and self.least <= value <= self.most and value not in self.excluded
        if not fits or (self.whole and not isinstance(value, numbers.Integral)):
            raise InputError(f"{title} is {value!r}. Give {self.wanted}.")

    def check(self, **given: object) -> None:
        """Apply `require` to arguments of a public call."""
        for name, value in given.items():
            self.require(option(name), value)

    def check_optional(self, **given: object) -> None:
        """Do the same for arguments that may be None."""
        self.check(**{name: value for name, value in given.items() if value is not None})


COUNT = Bounds("a whole number from 1 up", 1, whole=True)
POSITIVE = Bounds("a number above 0", 0, excluded=(0,))
NOT_NEGATIVE = Bounds("a number from 0 up", 0)
FRACTION = Bounds("a fraction from 0 to 1", 0, 1)
SHARE = Bounds("a number above 0, up to 1", 0, 1, excluded=(0,))
POINTS = Bounds("a number of points from 0 to 100", 0, 100)


def one_of(title: str, value: object, choices: Collection[str]) -> Any:
    """Return the choice that `value` names in any letter case. None stays None."""
    if value is None:
        return None
    if not isinstance(value, str) or value.lower() not in choices:
        raise InputError(f"{title} is {value!r}. Choose from: {', '.join(choices)}.")
    return value.lower()


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{option(name)} is {value!r}. Give a path.")
    return Path(value)


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def as_list(value: Any) -> list[Any]:
    """For an argument that takes nothing, one value or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
