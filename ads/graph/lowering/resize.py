"""Writes an unusual Resize as weighted sums of rows, and then of columns.

OpenVINO ignores `antialias`, `exclude_outside` and `keep_aspect_ratio_policy`, and lacks two ways to place the samples.
ONNX Runtime interpolates cubically in planes only.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, attributes_of, inputs_of, shape_of
from ads.graph.lowering.rule import Lowered

_USUAL_PLACINGS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
_ROUNDINGS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


@dataclass(frozen=True)
class _Axis:
    index: int
    length: int
    resized: int
    scale: float
    region: tuple[float, float]


def lower_resize(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type != "Resize":
        return None
    attributes = {"mode": "nearest", "coordinate_transformation_mode": "half_pixel"} | attributes_of(node)
    axes = _axes_of(node, attributes)
    values = node.inputs[0]
    rank = len(shape_of(values))
    if axes is None or not _is_unusual(node, attributes, axes, rank):
        return None
    for axis in axes:
        places = _places(axis, attributes["coordinate_transformation_mode"])
        along_axis = [-1] + [1] * (rank - 1 - axis.index)
        cells, weights = _taps(axis, places, attributes)
        total = None
        for tap in np.flatnonzero(weights.any(axis=0)):
            term = build("Gather", values, cells[:, tap], axis=axis.index)
            if (weights[:, tap] != 1).any():
                term = build("Mul", term, build("CastLike", weights[:, tap].reshape(along_axis), term))
            total = term if total is None else build("Add", total, term)
        values = total
        is_outside = (places < 0) | (places > axis.length - 1)
        if attributes["coordinate_transformation_mode"] == "tf_crop_and_resize" and is_outside.any():
            fill = build("CastLike", np.float32(attributes.get("extrapolation_value", 0)), values)
            values = build("Where", is_outside.reshape(along_axis), fill, values)
    return values


def _is_unusual(node: ir.Node, attributes: dict[str, Any], axes: list[_Axis], rank: int) -> bool:
    if attributes["coordinate_transformation_mode"] not in _USUAL_PLACINGS:
        return True
    if attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return True
    # 10 cells at a scale of 0.7 are 7 in the runtimes' floats, and 6 in the doubles of ONNX's shape inference.
    if inputs_of(node, 4)[3] is None and any(int(axis.length * axis.scale) != axis.resized for axis in axes):
        return True
    if attributes.get("antialias") and attributes["mode"] != "nearest":
        return True
    is_in_planes = rank == 4 and all(axis.index >= 2 for axis in axes)
    return attributes["mode"] == "cubic" and (bool(attributes.get("exclude_outside")) or not is_in_planes)


def _axes_of(node: ir.Node, attributes: dict[str, Any]) -> list[_Axis] | None:
    """Return the axes that change, or None if that depends on the frame."""
    values, *operands = inputs_of(node, 4)
    shape = shape_of(values)
    arrays = [np.zeros(0) if each is None else array_of(each) for each in operands]
    region, scales, sizes = arrays
    if region is None or scales is None or sizes is None:
        return None
    indices = np.array(attributes.get("axes", range(len(shape)))) % len(shape)
    lengths = np.array(shape)[indices]
    policy = attributes.get("keep_aspect_ratio_policy", "stretch")
    if not sizes.size:
        sizes = np.floor(lengths.astype(np.float32) * scales)
    elif policy == "stretch":
        scales = sizes / lengths
    else:
        scales = np.full(len(lengths), (min if policy == "not_larger" else max)(sizes / lengths))
        sizes = np.floor(scales * lengths + 0.5)
    is_cropped = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    regions: Any = region.reshape(2, -1).T.tolist() if is_cropped else [[0, 1]] * len(indices)
    return [
        _Axis(int(index), int(length), int(size), float(scale), (start, end))
        for index, length, size, scale, (start, end) in zip(indices, lengths, sizes, scales, regions, strict=True)
        if scale != 1 or (start, end) != (0, 1)
    ]


def _places(axis: _Axis, placing: str) -> NDArray[Any]:
    """Return where each new cell lies among the old ones. It computes in FP32, to break ties as the runtimes do."""
    cells = np.arange(axis.resized, dtype=np.float32)
    if placing == "asymmetric":
        return cells / np.float32(axis.scale)
    if placing in ("align_corners", "tf_crop_and_resize"):
        start, end = axis.region
        if axis.resized == 1:
            return cells if placing == "align_corners" else cells + np.float32((start + end) / 2 * (axis.length - 1))
        return start * (axis.length - 1) + cells * (end - start) * (axis.length - 1) / (axis.resized - 1)
    if placing == "pytorch_half_pixel" and axis.resized == 1:
        return cells
    places = (cells + np.float32(0.5)) / np.float32(axis.scale) - np.float32(0.5)
    if placing == "half_pixel_symmetric":
        return places + np.float32((axis.length - axis.resized / axis.scale) / 2)
    return places


def _taps(axis: _Axis, places: NDArray[np.float32], attributes: dict[str, Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the old cells that each new one sums, and their weights, both as new cells x taps."""
    if attributes["mode"] == "nearest":
        cells = _ROUNDINGS[attributes.get("nearest_mode", "round_prefer_floor")](places)[:, None]
        weights = np.ones_like(cells)
    else:
        stretch = min(axis.scale, 1) if attributes.get("antialias") else 1
        reach = int(np.ceil((2 if attributes["mode"] == "cubic" else 1) / stretch))
        cells = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
        distances = np.abs(cells - places[:, None]) * stretch
        if attributes["mode"] == "cubic":
            weights = _cubic(distances, attributes.get("cubic_coeff_a", -0.75))
        else:
            weights = np.maximum(1 - distances, 0)
        if attributes.get("exclude_outside"):
            weights = weights * ((cells >= 0) & (cells < axis.length))
        weights = weights / weights.sum(axis=1, keepdims=True)
    return cells.clip(0, axis.length - 1).astype(np.int64), weights.astype(np.float32)


def _cubic(distances: NDArray[Any], a: float) -> NDArray[Any]:
    """Keys' kernel, with ONNX's name for its coefficient."""
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * a
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))
