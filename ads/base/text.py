"""Figures and lists as text."""

import math
from collections.abc import Sequence


def percent(fraction: float) -> str:
    """Round down, so that 100% means every pixel and a miss never reads as the limit."""
    return f"{math.floor(round(fraction * 1e5, 6)) / 1e3:.3f}%"


def points_gained(drop: float) -> str:
    """Write a drop, which is a fraction, as a change in points with its sign."""
    return f"{round(-100 * drop, 2) + 0.0:+.2f}"  # Adding zero turns -0 into 0.


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def some_of(names: Sequence[str], most: int = 12, separator: str = ", ") -> str:
    listed = separator.join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most} more"
    return listed


def plain_name(name: str) -> str:
    """Drop the letter case and the separators, in which users' spellings of one name differ."""
    return " ".join(name.lower().replace("_", " ").replace("-", " ").split())
