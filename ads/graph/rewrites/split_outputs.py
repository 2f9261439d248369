"""Writes a 1x1 convolution whose channels are then split as one convolution for each part. Nothing is then copied.

The blocks of YOLOv8 and of its successors begin so.
"""

import onnx_ir as ir

from ads.graph.builder import Builder, attributes_of, has_static_shape, input_of, made_by, replace, shape_of
from ads.graph.rewrites.pointwise import is_pointwise, is_read_only_by, part_of
from ads.graph.rewrites.silu import silu_of

_ACTIVATIONS = ("Relu", "LeakyRelu", "HardSwish")


def default_form(graph: ir.Graph) -> None:
    """It has none, since a runtime may split planes at no cost."""


def forms(graph: ir.Graph) -> list[str]:
    return ["a 1x1 convolution for each part of a split"] if any(map(_steps_before, graph)) else []


def apply(graph: ir.Graph, form: str) -> None:
    build = Builder(graph)
    for split in [node for node in graph if _steps_before(node)]:
        layer, *activation = _steps_before(split)
        start = 0
        for part in split.outputs:
            channels = slice(start, start + shape_of(part)[1])
            latest = part_of(build, layer, input_of(layer), slice(None), channels, with_bias=True)
            copies: dict[ir.Value | None, ir.Value] = {layer.outputs[0]: latest}
            for node in activation:
                latest = build(node.op_type, *(copies[value] for value in node.inputs), **attributes_of(node))
                copies[node.outputs[0]] = latest
            replace(part, latest)
            start = channels.stop


def _steps_before(split: ir.Node) -> list[ir.Node]:
    """Return the convolution and the nodes of its activation that only this Split reads, or else an empty list."""
    if split.op_type != "Split" or split.attributes.get_int("axis", 0) not in (1, -3):
        return []
    if not all(has_static_shape(part) and not part.is_graph_output() for part in split.outputs):
        return []
    activation = _activation(input_of(split))
    layer = made_by(input_of(activation[0] if activation else split), "Conv")
    if layer is None or not is_pointwise(layer) or not is_read_only_by(input_of(split), split):
        return []
    if activation and not is_read_only_by(layer.outputs[0], *activation):
        return []
    return [layer, *activation]


def _activation(value: ir.Value) -> list[ir.Node]:
    """Return the nodes of the activation that makes a value."""
    node = made_by(value, "Mul", *_ACTIVATIONS)
    if node is None:
        return []
    return silu_of(input_of(node)) if node.op_type == "Mul" else [node]
