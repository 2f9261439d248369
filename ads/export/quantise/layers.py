"""The layers of a float graph, and the tensors that must be integers for a runtime to fuse them."""

from collections.abc import Collection, Iterable

import onnx_ir as ir

from ads.export.quantise.operators.conv import Conv
from ads.export.quantise.operators.conv_transpose import ConvTranspose
from ads.export.quantise.operators.layer import Layer, WeightedLayer
from ads.graph.builder import input_of, made_by, producer_of, upstream_of
from ads.graph.rewrites.unpooling import UNPOOL

OPERATORS: tuple[type[Layer], ...] = (Conv, ConvTranspose)

_COPY_VALUES = ("MaxPool", UNPOOL)


def layer_of(node: ir.Node) -> Layer | None:
    return next((operator(node) for operator in OPERATORS if operator.matches(node)), None)


def all_layers(graph: ir.Graph) -> list[Layer]:
    return [layer for layer in map(layer_of, graph) if layer is not None]


def weighted(layers: Iterable[Layer]) -> list[WeightedLayer]:
    return [layer for layer in layers if isinstance(layer, WeightedLayer)]


def quantisable_layers(graph: ir.Graph) -> list[Layer]:
    """Return every layer that can be integer, but those that make logits. Rounding those would make ties."""
    layers = all_layers(graph)
    classifiers = {node for logits in graph.outputs for node in _last_layers(graph, layers, logits)}
    return [layer for layer in layers if layer.can_be_integer and layer.node not in classifiers]


def _last_layers(graph: ir.Graph, layers: Collection[Layer], logits: ir.Value) -> set[ir.Node]:
    """Return those that lead to one head's logits, and to no other layer of that head."""
    leading = upstream_of(graph, lambda node: node is logits.producer()) | {producer_of(logits)}
    nodes = {layer.node for layer in layers if layer.node in leading}
    return nodes - upstream_of(graph, lambda node: node in nodes)


def scale_owner(value: ir.Value) -> ir.Value:
    """Return the tensor whose scale `value` shares. Pooling and unpooling only copy values, so they keep the scale."""
    while copier := made_by(value, *_COPY_VALUES):
        value = input_of(copier)
    return value


def integer_tensors(graph: ir.Graph, layers: Collection[Layer], inputs_only: bool = False) -> list[ir.Value]:
    """Return the tensors that must be quantised for `layers` to run in integers, in the graph's order."""
    tensors: set[ir.Value | None] = {value for layer in layers for value in layer.inputs}
    if not inputs_only:
        tensors |= {layer.integer_output for layer in layers}
    node_outputs = [output for node in graph for output in node.outputs]
    return [value for value in (*graph.inputs, *node_outputs) if value in tensors]
