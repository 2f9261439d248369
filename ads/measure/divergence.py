"""Compares two runs of a network layer by layer, and finds where they first part."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ads.graph.taps import Tapped

# By precision: a fault is an error above this floor, and this many times any before it.
_FAULT = {"fp32": (1e-4, 30), "fp16": (1e-2, 10), "int8": (0.25, 4)}
# Rounding moves a pooling winner now and then, which is a large error in very few cells.
_MAX_MOVED_CELLS = {"fp32": 2e-3, "fp16": 0.05, "int8": 1.0}
_MOVED = 0.1


@dataclass(frozen=True)
class Point:
    layer: str
    side: Literal["input", "output"]
    error: float
    """The size of the difference, as a share of the size of the values."""
    fault: str | None = None
    """Set at the first point whose error rounding cannot explain."""


def compare_layers(ours: Sequence[Tapped], theirs: Sequence[Tapped], precision: str) -> list[Point]:
    """Of the convolutions that both sides have."""
    (floor, jump), points, largest, found = _FAULT[precision], [], 0.0, False
    for place, (our, their) in enumerate(_aligned(ours, theirs)):
        before = our.before or their.before
        compares = "MaxPool" in before and ("Equal" in before or "Less" in before)
        unpools = compares or any(op.startswith(("Scatter", "MaxUnpool")) for op in before)
        errors = _error(our.input, their.input), min(_error(a, b) for a in our.outputs for b in their.outputs)
        moved = unpools and _share_moved(our.input, their.input) > max(_MAX_MOVED_CELLS[precision], jump * largest**2)
        fault = None
        if not found and (moved if unpools and np.isfinite(errors[0]) else errors[0] > max(floor, jump * largest)):
            fault, found = _input_fault(our.name, place, before, unpools), True
        points.append(Point(our.name, "input", errors[0], fault))
        largest, fault = max(largest, errors[0]), None
        if not found and errors[1] > max(floor, jump * largest):
            fault, found = _output_fault(our), True
        points.append(Point(our.name, "output", errors[1], fault))
        largest = max(largest, errors[1])
    return points


def added_errors(points: Sequence[Point]) -> list[tuple[str, float]]:
    """By layer, largest first: what it adds to the error of its input, taking the two as independent noise."""
    added = [
        (after.layer, max(after.error**2 - before.error**2, 0) ** 0.5)
        for before, after in zip(points[::2], points[1::2], strict=True)
    ]
    return sorted(added, key=lambda each: -each[1])


def _aligned(ours: Sequence[Tapped], theirs: Sequence[Tapped]) -> list[tuple[Tapped, Tapped]]:
    """By name where the two sides name their layers alike, and otherwise by order and shape."""
    by_name = {(layer.name, layer.shapes): layer for layer in theirs}
    named = [(layer, by_name[key]) for layer in ours if (key := (layer.name, layer.shapes)) in by_name]
    if len(by_name) == len(theirs) and len(named) == len(ours):
        return named
    matcher = SequenceMatcher(None, [each.shapes for each in ours], [each.shapes for each in theirs], autojunk=False)
    return [(ours[a + step], theirs[b + step]) for a, b, size in matcher.get_matching_blocks() for step in range(size)]


def _error(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> float:
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return float("inf")
    first, second = ours.astype(np.float64), theirs.astype(np.float64)
    difference, *sizes = (float(np.linalg.norm(each)) for each in (first - second, first, second))
    return difference / max(*sizes, 1e-30)


def _share_moved(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> float:
    return float(np.mean(np.abs(ours - theirs) > _MOVED * np.sqrt(np.mean(theirs.astype(np.float64) ** 2))))


def _input_fault(name: str, place: int, before: Sequence[str], unpools: bool) -> str:
    if unpools:
        return (
            f"The unpooling before {name} puts values into other cells, as when the last maximum of a window wins "
            "and not the first."
        )
    if place == 0:
        return f"The first convolution, {name}, already gets other pixels: the pre-processing differs."
    return f"The input of {name} is the first to differ. The operators before it are: {', '.join(before) or 'unknown'}."


def _output_fault(layer: Tapped) -> str:
    if not all(np.isfinite(output).all() for output in layer.outputs):
        return f"The convolution {layer.name} is the first to give NaN or infinity."
    return f"The convolution {layer.name} gets the same input and gives another output: stale weights, or a bad kernel."
