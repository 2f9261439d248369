"""Finds the coarse scores behind a mask's logits, and how they are upsampled.

Bilinear resizes and crops work on each axis by itself, so any chain of them is one matrix for the rows and one for the
columns. Steps that never change the winning class, such as a softmax at the end, are passed over.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import array_of, has_static_shape, input_of, inputs_of, made_by, shape_of
from ads.heads.head import MIN_PROBABILITY

PLANES = (0, 1, 2, 3)
"""The places of the batch, the classes, the rows and the columns among the axes of the logits."""


@dataclass(frozen=True)
class Sampling:
    """A resize or a crop along one axis. New cell i is interpolated at `first + i * spacing` among the old cells."""

    length: int
    first: float
    spacing: float


@dataclass(frozen=True)
class Upsampling:
    """The way from coarse scores of this `shape`, as planes, to the logits."""

    shape: tuple[int, ...]
    rows: tuple[Sampling, ...]
    columns: tuple[Sampling, ...]

    @property
    def size(self) -> tuple[int, int]:
        """The height and the width of the logits."""
        return self.rows[-1].length, self.columns[-1].length

    @property
    def growth(self) -> float:
        """How many pixels the logits have for each of the coarse scores."""
        return math.prod(self.size) / math.prod(self.shape[2:])

    def matrices(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return what each new row takes of each old row, and the same for the columns."""
        return _matrix(self.shape[2], self.rows), _matrix(self.shape[3], self.columns)


@dataclass(frozen=True)
class Coarse:
    scores: ir.Value
    axes: tuple[int, ...]
    """The transposition that makes planes of `scores`."""
    upsampling: Upsampling


def find_coarse(logits: ir.Value) -> Coarse | None:
    """Return the smallest scores that give the same mask as `logits`, or None if those are not upsampled."""
    found: Coarse | None = None
    value = logits
    axes: tuple[int, ...] = PLANES
    rows: tuple[Sampling, ...] = ()
    columns: tuple[Sampling, ...] = ()
    is_interpolated = False
    while True:
        node = value.producer()
        if node is None or not node.inputs or not (_is_float_planes(value) and _is_float_planes(node.inputs[0])):
            return found
        value = input_of(node)
        if node.op_type == "Transpose":
            order = node.attributes.get_ints("perm", PLANES[::-1])
            axes = tuple(order[axis] for axis in axes)
        elif node.op_type in ("Resize", "Slice"):
            samplings = _resized(node) if node.op_type == "Resize" else _cropped(node)
            if samplings is None or any(samplings[axis] != _unchanged(shape_of(value)[axis]) for axis in axes[:2]):
                return found
            is_interpolated |= node.op_type == "Resize"
            rows = (samplings[axes[2]], *rows)
            columns = (samplings[axes[3]], *columns)
            upsampling = Upsampling(tuple(shape_of(value)[axis] for axis in axes), rows, columns)
            if upsampling.growth > (found.upsampling.growth if found else 1):
                found = Coarse(value, axes, upsampling)
        # Interpolated probabilities may have another winner than interpolated logits.
        elif node.op_type not in ("Identity", "Cast") and (is_interpolated or not _keeps_winner(node, axes[1])):
            return found


def _is_float_planes(value: ir.Value | None) -> bool:
    if value is None or not has_static_shape(value):
        return False
    return value.dtype == ir.DataType.FLOAT and len(shape_of(value)) == len(PLANES)


def _keeps_winner(node: ir.Node, class_axis: int) -> bool:
    if node.op_type in ("Softmax", "LogSoftmax"):
        return node.attributes.get_int("axis", -1) % len(PLANES) == class_axis
    if node.op_type == "Log":
        return _floors_probabilities(made_by(node.inputs[0], "Max"))
    return _floors_probabilities(node) and all(user.op_type == "Log" for user in node.successors())


def _floors_probabilities(node: ir.Node | None) -> bool:
    """Tell whether this is the guard that the head puts before the logarithm of a model's probabilities."""
    if node is None or node.op_type != "Max" or len(node.inputs) != 2:
        return False
    floor = array_of(node.inputs[1])
    return floor is not None and np.array_equal(floor, np.float32(MIN_PROBABILITY))


def _unchanged(length: int) -> Sampling:
    return Sampling(length, 0.0, 1.0)


def _resized(node: ir.Node) -> list[Sampling] | None:
    """Return what a Resize does along each axis, or None unless it is a usual bilinear one."""
    settings = node.attributes
    placing = settings.get_string("coordinate_transformation_mode", "half_pixel")
    is_usual = (
        settings.get_string("mode") == "linear"
        and placing in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        and settings.get_string("keep_aspect_ratio_policy", "stretch") == "stretch"
        and not settings.get_int("antialias", 0)
    )
    if not is_usual:
        return None
    before = shape_of(node.inputs[0])
    after = shape_of(node.outputs[0])
    scales = np.divide(after, before)
    _, _, given_scales, sizes = inputs_of(node, 4)
    if sizes is None and placing != "align_corners":  # A scale that is given need not be the ratio of the sizes.
        stated = array_of(given_scales)
        if stated is None:
            return None
        scales[list(settings.get_ints("axes", PLANES))] = stated
    samplings = []
    for have, want, scale in zip(before, after, scales.tolist(), strict=True):
        if scale == 1:
            samplings.append(_unchanged(have))
        elif want == 1:
            return None
        elif placing == "align_corners":
            samplings.append(Sampling(want, 0.0, (have - 1) / (want - 1)))
        elif placing == "asymmetric":
            samplings.append(Sampling(want, 0.0, 1 / scale))
        else:
            samplings.append(Sampling(want, 0.5 / scale - 0.5, 1 / scale))
    return samplings


def _cropped(node: ir.Node) -> list[Sampling] | None:
    """Return what a Slice does along each axis, or None if it runs backwards or depends on the frame."""
    _, *operands = inputs_of(node, 5)
    if any(operand is not None and array_of(operand) is None for operand in operands):
        return None
    starts, ends, axes, steps = map(array_of, operands)
    assert starts is not None and ends is not None
    shape = shape_of(node.inputs[0])
    samplings = [_unchanged(length) for length in shape]
    for place, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
        step = 1 if steps is None else int(steps[place])
        kept = range(shape[axis])[int(starts[place]) : int(ends[place]) : step]
        if step < 0:
            return None
        samplings[axis] = Sampling(len(kept), float(kept.start), float(step))
    return samplings


def _matrix(length: int, samplings: tuple[Sampling, ...]) -> NDArray[np.float64]:
    matrix = np.eye(length)
    for sampling in samplings:
        places = (sampling.first + np.arange(sampling.length) * sampling.spacing).clip(0, len(matrix) - 1)
        shares = (places % 1)[:, None]
        matrix = matrix[np.floor(places).astype(int)] * (1 - shares) + matrix[np.ceil(places).astype(int)] * shares
    return matrix
