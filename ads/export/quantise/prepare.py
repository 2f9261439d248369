"""Brings a float network into the form in which its layers are quantised, without changing its function."""

from collections.abc import Mapping

import onnx_ir as ir

from ads.export.quantise.layers import all_layers, quantisable_layers, scale_owner
from ads.export.quantise.operators.affine import only_reader
from ads.export.quantise.plan import Range
from ads.graph.builder import Builder, array_of, input_of, made_by, name_of, replace, tidy
from ads.graph.layers import name_layers


def _named(network: ir.Model) -> ir.Model:
    """Return a copy whose layers have their weights as constants, and the names that they have in the checkpoint."""
    model = network.clone()
    build = Builder(model.graph)
    for node in list(model.graph):
        if node.op_type in ("MatMul", "Gemm"):
            node.name = _product_name(node)
            transpose = made_by(node.inputs[1], "Transpose")
            weights = None if transpose is None else array_of(transpose.inputs[0])
            if transpose is not None and weights is not None:
                turned = weights.transpose(transpose.attributes.get_ints("perm")).copy()
                replace(transpose.outputs[0], build.constant(turned))
    name_layers(model)
    return model


def with_input_ranges(network: ir.Model, by_layer: Mapping[str, Range]) -> tuple[ir.Model, dict[str, Range]]:
    """Return a copy, and the ranges of its layers' inputs by the names of the tensors that own their scales."""
    model = _named(network)
    layers = [layer for layer in all_layers(model.graph) if layer.name in by_layer]
    return model, {name_of(scale_owner(layer.inputs[0])): by_layer[layer.name] for layer in layers}


def prepared(network: ir.Model) -> ir.Model:
    """Return a copy in which each layer with weights that can be integer is a Conv, with its bias inside it."""
    model = _named(network)
    build = Builder(model.graph)
    for layer in quantisable_layers(model.graph):
        layer.prepare(build)
    tidy(model)
    return model


def _product_name(node: ir.Node) -> str | None:
    """Exporters transpose a linear layer's weights, which lose their name by that. Its bias keeps it."""
    transpose = made_by(node.inputs[1], "Transpose")
    adder = only_reader(node.outputs[0])
    candidates = [input_of(transpose) if transpose else node.inputs[1], *node.inputs[2:]]
    if adder is not None and adder.op_type == "Add":
        candidates += adder.inputs
    for value in candidates:
        if value is not None and value.is_initializer() and len(value.uses()) == 1:
            layer, _, kind = name_of(value).rpartition(".")
            if layer and kind in ("weight", "bias"):
                return layer
    return node.name
