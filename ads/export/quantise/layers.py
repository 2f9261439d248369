"""The layers of a float graph, and the tensors that must be integers for a runtime to fuse them."""

from collections.abc import Collection, Iterable

import onnx_ir as ir

from ads.export.quantise.operators.attention import Attention
from ads.export.quantise.operators.conv import Conv
from ads.export.quantise.operators.conv_transpose import ConvTranspose
from ads.export.quantise.operators.gemm import Gemm
from ads.export.quantise.operators.layer import Layer
from ads.export.quantise.operators.matmul import MatMul
from ads.graph.builder import has_static_shape, input_of, made_by, producer_of, upstream_of
from ads.graph.rewrites.unpooling import UNPOOL

OPERATORS: tuple[type[Layer], ...] = (Conv, ConvTranspose, Gemm, MatMul, Attention)
"""A node is the first of these that matches it."""

RESHAPES = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "DepthToSpace")

# Without VNNI, attention is slower as integers than in float. So it stays in float unless it is much of the work.
_MAX_FLOAT_ATTENTION = 0.125


def layer_of(node: ir.Node) -> Layer | None:
    return next((operator(node) for operator in OPERATORS if operator.matches(node)), None)


def all_layers(graph: ir.Graph) -> list[Layer]:
    """Return the layers that run for each frame, at a fixed shape.

    One that reads only constants is worked out when the file loads. One that follows suppression stays in float.
    """
    varying: set[ir.Value | None] = set(graph.inputs)
    layers = []
    for node in graph:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
            layers.append(layer_of(node) if _has_fixed_input(node) else None)
    return [layer for layer in layers if layer is not None]


def _has_fixed_input(node: ir.Node) -> bool:
    """A value whose shape was never inferred counts as fixed. One after suppression has an unknown side."""
    first = node.inputs[0]
    return first is None or first.shape is None or has_static_shape(first)


def convolutions(layers: Iterable[Layer]) -> list[Conv]:
    """In a prepared network, these are all the quantisable layers that have weights."""
    return [layer for layer in layers if isinstance(layer, Conv)]


def quantisable_layers(graph: ir.Graph) -> list[Layer]:
    """Return every layer that can be integer, but those that make logits or boxes. Rounding those would make ties."""
    layers = all_layers(graph)
    in_float = {node for logits in graph.outputs for node in _last_layers(graph, layers, logits)}
    attention = [layer for layer in layers if isinstance(layer, Attention)]
    if _work(attention) <= _MAX_FLOAT_ATTENTION * _work(layers):
        in_float.update(layer.node for layer in attention)
    return [layer for layer in layers if layer.can_be_integer and layer.node not in in_float]


def _work(layers: Iterable[Layer]) -> int:
    return sum(layer.multiplications for layer in layers)


def _last_layers(graph: ir.Graph, layers: Collection[Layer], logits: ir.Value) -> set[ir.Node]:
    """Return those that lead to one head's logits, and to no learnt layer of that head."""
    leading = upstream_of(graph, lambda node: node is logits.producer()) | {producer_of(logits)}
    learnt = {layer.node for layer in layers if layer.node in leading and layer.is_learnt}
    return {layer.node for layer in layers if layer.node in leading} - upstream_of(graph, lambda node: node in learnt)


def scale_owner(value: ir.Value) -> ir.Value:
    """Return the tensor whose scale `value` shares. Reshaping, pooling and unpooling only copy values."""
    while copier := made_by(value, *RESHAPES, "MaxPool", UNPOOL):
        value = input_of(copier)
    return value


def integer_tensors(graph: ir.Graph, layers: Collection[Layer], unrounded: Collection[str] = ()) -> list[ir.Value]:
    """Return the tensors that must be quantised for `layers` to run in integers, in the graph's order.

    ONNX Runtime fuses a convolution only if its output is quantised too, also before an Add or a Resize. The
    layers named in `unrounded` go without that.
    """
    tensors = {value for layer in layers for value in layer.inputs}
    tensors |= {layer.output for layer in convolutions(layers) if layer.name not in unrounded}
    node_outputs = [output for node in graph for output in node.outputs]
    return [value for value in (*graph.inputs, *node_outputs) if value in tensors]
