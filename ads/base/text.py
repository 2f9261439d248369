"""Figures as text."""

import math


def percent(fraction: float) -> str:
    """Rounded down, so that 100% means every pixel and a miss never reads as the limit."""
    return f"{math.floor(round(fraction * 1e5, 6)) / 1e3:.3f}%"
