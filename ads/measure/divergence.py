"""Compares two runs of a network layer by layer, and finds where they first part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from ads.spec.precision import Precision

if TYPE_CHECKING:
    from ads.graph.taps import LayerSample

_MOVED = 0.1  # A cell has moved if it differs by this share of the usual size of a value.


@dataclass(frozen=True)
class Point:
    layer: str
    side: Literal["input", "output"]
    error: float
    """The size of the difference, as a share of the size of the values."""
    fault: str | None = None
    """Set at the first point whose error rounding cannot explain."""


def compare_layers(
    ours: Sequence[LayerSample], theirs: Sequence[LayerSample], precision: Precision, rescaled: bool = False
) -> list[Point]:
    """Return the input and then the output of each convolution that both sides have.

    `rescaled` says that a side's channels have scales of their own, which are then not counted as errors.
    """
    points: list[Point] = []
    largest = 0.0

    def add(layer: str, side: Literal["input", "output"], error: float, fault: str | None) -> None:
        nonlocal largest
        is_first = not any(point.fault for point in points)
        points.append(Point(layer, side, error, fault if is_first else None))
        largest = max(largest, error)

    def stands_out(error: float) -> bool:
        return error > max(precision.layer_error, precision.layer_jump * largest)

    for place, (our, their) in enumerate(_aligned(ours, theirs)):
        if rescaled:
            our = our.at_scales_of(their)
        before = our.before or their.before
        unpools = _has_unpooling(before)
        error = _error(our.input, their.input)
        if unpools and np.isfinite(error):  # A moved pooling winner is a large error in very few cells.
            is_fault = _share_moved(our.input, their.input) > max(
                precision.moved_cells, precision.layer_jump * largest**2
            )
        else:
            is_fault = stands_out(error)
        add(our.name, "input", error, _input_fault(our.name, place, before, unpools) if is_fault else None)
        error = min(_error(first, second) for first in our.outputs for second in their.outputs)
        add(our.name, "output", error, _output_fault(our) if stands_out(error) else None)
    return points


def _has_unpooling(operators: Sequence[str]) -> bool:
    compares_with_pool = "MaxPool" in operators and ("Equal" in operators or "Less" in operators)
    return compares_with_pool or any(operator.startswith(("Scatter", "MaxUnpool")) for operator in operators)


def added_errors(points: Sequence[Point]) -> list[tuple[str, float]]:
    """Return what each layer adds to its input's error, largest first. The two are taken as independent noise."""
    added = [
        (after.layer, max(after.error**2 - before.error**2, 0) ** 0.5)
        for before, after in zip(points[::2], points[1::2], strict=True)
    ]
    return sorted(added, key=lambda each: -each[1])


def _aligned(ours: Sequence[LayerSample], theirs: Sequence[LayerSample]) -> list[tuple[LayerSample, LayerSample]]:
    """Pair layers by name where the two sides name them alike, and otherwise by order and shape."""
    by_name = {(layer.name, layer.shapes): layer for layer in theirs}
    named = [(layer, by_name[layer.name, layer.shapes]) for layer in ours if (layer.name, layer.shapes) in by_name]
    if len(by_name) == len(theirs) and len(named) == len(ours):
        return named
    matcher = SequenceMatcher(None, [each.shapes for each in ours], [each.shapes for each in theirs], autojunk=False)
    return [(ours[a + step], theirs[b + step]) for a, b, size in matcher.get_matching_blocks() for step in range(size)]


def _error(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> float:
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return float("inf")
    first = ours.astype(np.float64)
    second = theirs.astype(np.float64)
    size = max(float(np.linalg.norm(first)), float(np.linalg.norm(second)), 1e-30)
    return float(np.linalg.norm(first - second)) / size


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


def _output_fault(layer: LayerSample) -> str:
    if not all(np.isfinite(output).all() for output in layer.outputs):
        return f"The convolution {layer.name} is the first to give NaN or infinity."
    return f"The convolution {layer.name} gets the same input and gives another output: stale weights, or a bad kernel."
