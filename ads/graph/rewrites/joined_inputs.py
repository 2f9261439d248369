"""Writes a 1x1 convolution of joined planes as a sum of convolutions, one for each part. Nothing is then copied.

A part that was upsampled is convolved first, at its smaller size. That gives the same, since a resize treats every
channel alike and is linear. The necks of YOLO and the decoders of U-Nets have such parts.
"""

import math

import onnx_ir as ir

from ads.graph.builder import (
    Builder,
    array_of,
    attributes_of,
    has_static_shape,
    input_of,
    inputs_of,
    made_by,
    replace,
    shape_of,
)
from ads.graph.rewrites.pointwise import is_pointwise, is_read_only_by, part_of

_WHERE_UPSAMPLED = "1x1 convolutions before the upsampling"
_EVERYWHERE = "sums of 1x1 convolutions in place of concatenation"


def default_form(graph: ir.Graph) -> None:
    """It has none, since a runtime may join planes at no cost."""


def forms(graph: ir.Graph) -> list[str]:
    upsampled = _layers(graph, _WHERE_UPSAMPLED)
    found = [_WHERE_UPSAMPLED] if upsampled else []
    if len(_layers(graph, _EVERYWHERE)) > len(upsampled):
        found.append(_EVERYWHERE)
    return found


def apply(graph: ir.Graph, form: str) -> None:
    build = Builder(graph)
    for layer in _layers(graph, form):
        parts = _parts(layer)
        terms = []
        start = 0
        for part in parts:
            channels = slice(start, start + shape_of(part)[1])
            resize = _upsampling(part)
            source = part if resize is None else input_of(resize)
            term = part_of(build, layer, source, channels, slice(None), with_bias=start == 0)
            terms.append(term if resize is None else _resized_like(build, resize, term, shape_of(layer.outputs[0])))
            start = channels.stop
        total, *others = terms
        for term in others:
            total = build("Add", term, total)
        replace(layer.outputs[0], total)


def _layers(graph: ir.Graph, form: str) -> list[ir.Node]:
    layers = [node for node in graph if is_pointwise(node) and _parts(node)]
    if form == _EVERYWHERE:
        return layers
    return [layer for layer in layers if any(_upsampling(part) for part in _parts(layer))]


def _parts(layer: ir.Node) -> list[ir.Value]:
    """Return the planes that are joined for this layer alone. The list is empty if there are none."""
    concat = made_by(input_of(layer), "Concat")
    if concat is None or concat.attributes.get_int("axis") not in (1, -3):
        return []
    parts = [input_of(concat, place) for place in range(len(concat.inputs))]
    return parts if is_read_only_by(input_of(layer), layer) and all(map(has_static_shape, parts)) else []


def _upsampling(part: ir.Value) -> ir.Node | None:
    resize = made_by(part, "Resize")
    if resize is None or not has_static_shape(input_of(resize)):
        return None
    before = shape_of(resize.inputs[0])
    after = shape_of(part)
    is_plain = (
        "axes" not in resize.attributes
        and resize.attributes.get_string("coordinate_transformation_mode") != "tf_crop_and_resize"
        and all(value is None or array_of(value) is not None for value in resize.inputs[1:])
    )
    return resize if is_plain and before[:2] == after[:2] and math.prod(before) < math.prod(after) else None


def _resized_like(build: Builder, resize: ir.Node, planes: ir.Value, shape: tuple[int, ...]) -> ir.Value:
    _, region, scales, sizes = inputs_of(resize, 4)
    operands = [region, scales] if sizes is None else [region, scales, list(shape)]
    return build("Resize", planes, *operands, **attributes_of(resize))
