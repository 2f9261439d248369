"""Cheaper forms of the "Focus" stem of YOLOX and of the first YOLOv5.

That stem takes every second pixel in four ways, stacks the four as channels, and applies a 3x3 convolution. In float,
one 6x6 convolution with a stride of 2 computes the same sums with no copies. Integer kernels are slow on 3 channels,
so there one SpaceToDepth takes the place of the strided slices.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, has_static_shape, input_of, inputs_of, made_by, replace, shape_of
from ads.graph.layers import stored_weights
from ads.graph.marks import mark, read_mark

_IN_FLOAT = "slices folded into the first convolution"
_IN_INTEGERS = "SpaceToDepth in place of slices"
_MARK = "focus_stem"
_STEP = 2
_CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]  # In the order of SpaceToDepth.
_MAX_CHANNELS = 4  # Deeper in a network, the 3x3 convolution has the faster kernels.


@dataclass(frozen=True)
class _Stem:
    picture: ir.Value
    corners: list[tuple[int, int]]
    """For each part of the stack, the row and the column at which it starts in the picture."""
    stack: ir.Value
    between: list[ir.Node]
    """The nodes from the stack to the layer, which treat all values alike."""
    layer: ir.Node
    weights: ir.Value


def default_form(graph: ir.Graph) -> str | None:
    return next(iter(forms(graph)), None)


def forms(graph: ir.Graph) -> list[str]:
    stem = _find_stem(graph)
    if stem is None:
        return []
    if stem.weights is input_of(stem.layer, 1):
        return [_IN_FLOAT]
    return [] if made_by(stem.stack, "SpaceToDepth") else [_IN_INTEGERS]


def apply(graph: ir.Graph, form: str) -> None:
    stem = _find_stem(graph)
    assert stem is not None
    if form == _IN_FLOAT:
        _fold_into_layer(stem)
    else:
        _stack_in_one_step(Builder(graph), stem)
    _remove_if_unused(graph, stem.stack)  # The next rewrite looks at what reads the picture.


def in_source_order(build: Builder, layer: ir.Node, planes: ir.Value) -> ir.Value:
    """Put the channels that a convolution gets into the order that they have in the source."""
    order = read_mark(layer, _MARK, list[int])
    return planes if order is None else build("Gather", planes, order, axis=1)


def _fold_into_layer(stem: _Stem) -> None:
    weights = _array(stem.weights)
    outputs, inputs, height, width = weights.shape
    spread = np.zeros((outputs, inputs // len(_CORNERS), _STEP * height, _STEP * width), weights.dtype)
    for (row, column), part in zip(stem.corners, np.split(weights, len(_CORNERS), axis=1), strict=True):
        spread[:, :, row::_STEP, column::_STEP] = part
    _store(stem.weights, spread)
    stem.stack.replace_all_uses_with(stem.picture)
    for node in stem.between:
        node.outputs[0].shape = stem.picture.shape
    attributes = stem.layer.attributes
    for name, default in (("kernel_shape", (height, width)), ("strides", (1, 1)), ("pads", (0, 0, 0, 0))):
        attributes[name] = ir.AttrInt64s(name, [_STEP * each for each in attributes.get_ints(name, default)])


def _stack_in_one_step(build: Builder, stem: _Stem) -> None:
    weights = _array(stem.weights)
    new_channels = np.arange(weights.shape[1]).reshape(len(_CORNERS), -1)
    order = new_channels[[_CORNERS.index(corner) for corner in stem.corners]].ravel()
    _store(stem.weights, weights[:, np.argsort(order)])
    replace(stem.stack, build("SpaceToDepth", stem.picture, blocksize=_STEP))
    mark(stem.layer, _MARK, order.tolist())


def _array(weights: ir.Value) -> NDArray[Any]:
    array = array_of(weights)
    assert array is not None
    return array


def _store(weights: ir.Value, array: NDArray[Any]) -> None:
    weights.const_value = ir.tensor(np.ascontiguousarray(array), name=weights.name)
    weights.shape = ir.Shape(array.shape)


def _remove_if_unused(graph: ir.Graph, value: ir.Value) -> None:
    node = made_by(value, "Concat", "SpaceToDepth", "Slice")
    if node is not None and node.graph is graph and not value.uses() and not value.is_graph_output():
        sources = [each for each in node.inputs if each is not None]
        graph.remove(node, safe=True)
        for source in sources:
            _remove_if_unused(graph, source)


def _find_stem(graph: ir.Graph) -> _Stem | None:
    for layer in filter(_is_plain_convolution, graph):
        weights = stored_weights(layer)
        between = []
        stack = input_of(layer)
        node = made_by(stack, "QuantizeLinear", "DequantizeLinear", "Max")
        while node is not None and _has_scalar_operands(node):
            between.append(node)
            stack = input_of(node)
            node = made_by(stack, "QuantizeLinear", "DequantizeLinear", "Max")
        parts = _parts_of(stack)
        changed = [stack, *(node.outputs[0] for node in between)]
        if weights is None or not parts or any(len(each.uses()) > 1 or each.is_graph_output() for each in changed):
            continue
        picture = parts[0][0]
        corners = [corner for source, corner in parts if source is picture]
        if len(corners) == len(parts) and sorted(corners) == _CORNERS and _is_even_picture(picture):
            return _Stem(picture, corners, stack, between, layer, weights)
    return None


def _is_plain_convolution(node: ir.Node) -> bool:
    return (
        node.op_type == "Conv"
        and node.attributes.get_int("group", 1) == 1
        and set(node.attributes.get_ints("dilations", (1,))) == {1}
        and node.attributes.get_string("auto_pad", "NOTSET") == "NOTSET"
    )


def _has_scalar_operands(node: ir.Node) -> bool:
    return all(array is not None and array.size == 1 for array in map(array_of, node.inputs[1:]))


def _is_even_picture(value: ir.Value) -> bool:
    if not has_static_shape(value) or len(shape_of(value)) != 4:
        return False
    _, channels, height, width = shape_of(value)
    return channels <= _MAX_CHANNELS and height % _STEP == 0 and width % _STEP == 0


def _parts_of(stack: ir.Value) -> list[tuple[ir.Value, tuple[int, int]]]:
    """Return the source and the corner of each part, or nothing if this is no stack of every second pixel."""
    node = made_by(stack, "SpaceToDepth")
    if node is not None and node.attributes.get_int("blocksize") == _STEP:
        return [(input_of(node), corner) for corner in _CORNERS]
    node = made_by(stack, "Concat")
    if node is None or node.attributes.get_int("axis") not in (1, -3):
        return []
    parts = [_every_second_pixel(input_of(node, index)) for index in range(len(node.inputs))]
    return [] if None in parts else [part for part in parts if part is not None]


def _every_second_pixel(value: ir.Value) -> tuple[ir.Value, tuple[int, int]] | None:
    """Recognise `source[..., row::2, column::2]`, as one Slice or as one for each axis."""
    starts: dict[int, int] = {}
    while len(starts) < 2:
        node = made_by(value, "Slice")
        if node is None:
            return None
        value = input_of(node)
        operands = [array for array in map(array_of, inputs_of(node, 5)[1:]) if array is not None]
        if len(operands) < 4 or not has_static_shape(value):
            return None
        for start, end, axis, step in np.column_stack(operands).tolist():
            if step != _STEP or end < shape_of(value)[axis] or axis % 4 in starts:
                return None
            starts[axis % 4] = start
    return (value, (starts[2], starts[3])) if starts.keys() == {2, 3} else None
