"""The convolutions of a float graph, and the tensors that must be integers for a runtime to fuse them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import array_of, constant_of, input_of, made_by, name_of, producer_of, shape_of, upstream_of
from ads.graph.layers import CONVOLUTIONS
from ads.graph.rewrites.unpooling import UNPOOL

_COPY_VALUES = ("MaxPool", UNPOOL)


@dataclass(frozen=True, eq=False)
class Layer:
    node: ir.Node

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def input(self) -> ir.Value:
        return input_of(self.node)

    @property
    def output(self) -> ir.Value:
        return after_activation(self.node.outputs[0])

    @property
    def weights(self) -> NDArray[Any]:
        return constant_of(self.node, 1)

    @property
    def bias(self) -> NDArray[Any]:
        bias = array_of(self.node.inputs[2]) if len(self.node.inputs) > 2 else None
        return np.zeros(len(self.weights), np.float32) if bias is None else bias

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1)

    @property
    def multiplications(self) -> int:
        places = self.node.outputs[0] if self.node.op_type == "Conv" else self.input
        return math.prod(shape_of(self.node.inputs[1])) * math.prod(shape_of(places)[2:])


def all_layers(graph: ir.Graph) -> list[Layer]:
    return [Layer(node) for node in graph if node.op_type in CONVOLUTIONS]


def quantisable_layers(graph: ir.Graph) -> list[Layer]:
    """Return every 2D convolution with fixed weights, but those that make logits. Rounding those would make ties."""
    classifiers = {node for logits in graph.outputs for node in _last_convolutions(graph, logits)}
    return [
        layer
        for layer in all_layers(graph)
        if layer.node.op_type == "Conv"
        and layer.node not in classifiers
        and len(shape_of(layer.input)) == 4
        and all(array_of(value) is not None for value in layer.node.inputs[1:] if value is not None)
    ]


def _last_convolutions(graph: ir.Graph, logits: ir.Value) -> set[ir.Node]:
    """Return those that lead to one head's logits, and to no other convolution of that head."""
    leading = upstream_of(graph, lambda node: node is logits.producer()) | {producer_of(logits)}
    convolutions = {node for node in leading if node.op_type in CONVOLUTIONS}
    return convolutions - upstream_of(graph, lambda node: node in convolutions)


def after_activation(value: ir.Value) -> ir.Value:
    """Return the output of the ReLU that alone reads `value`, or else `value` itself.

    A ReLU costs nothing when the quantiser comes after it, and doubles the resolution.
    """
    users = value.consumers()
    return users[0].outputs[0] if len(users) == 1 and users[0].op_type in ("Relu", "Clip") else value


def scale_owner(value: ir.Value) -> ir.Value:
    """Return the tensor whose scale `value` shares. Pooling and unpooling only copy values, so they keep the scale."""
    while copier := made_by(value, *_COPY_VALUES):
        value = input_of(copier)
    return value


def integer_tensors(graph: ir.Graph, layers: Collection[Layer], inputs_only: bool = False) -> list[ir.Value]:
    """Return the tensors that must be quantised for `layers` to run in integers, in the graph's order.

    ONNX Runtime fuses a convolution only if its output is quantised too, also before an Add or a Resize.
    """
    tensors = {layer.input for layer in layers}
    if not inputs_only:
        tensors |= {layer.output for layer in layers}
    node_outputs = [output for node in graph for output in node.outputs]
    return [value for value in (*graph.inputs, *node_outputs) if value in tensors]
