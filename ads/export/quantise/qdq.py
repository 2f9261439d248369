"""Writes a plan into a float graph as QuantizeLinear and DequantizeLinear, in the form that runtimes fuse."""

import numpy as np
import onnx_ir as ir

from ads.export.quantise.layers import all_layers, integer_tensors, scale_owner, weighted
from ads.export.quantise.operators.layer import WeightedLayer
from ads.export.quantise.plan import Plan, scale_and_zero
from ads.graph.builder import Builder, name_of, tidy


def apply_plan(float_model: ir.Model, plan: Plan) -> ir.Model:
    """Return a quantised copy. Lower unpooling only after this, so that no quantiser lands inside its comparison."""
    model = float_model.clone()
    build = Builder(model.graph)
    symmetric = plan.target.symmetric
    layers = all_layers(model.graph)
    integer_layers = [layer for layer in layers if layer.name in plan.weights]
    quantisers = {
        tensor: scale_and_zero(plan.ranges[name_of(scale_owner(tensor))], symmetric)
        for tensor in integer_tensors(model.graph, integer_layers, inputs_only=symmetric)
    }
    for layer in weighted(integer_layers):
        input_scale, _ = quantisers[layer.input]
        _store_integers(build, layer, plan, input_scale)
    before_quantisers = [
        layer for layer in layers if layer.name not in plan.weights and layer.integer_output in quantisers
    ]
    for tensor, (scale, zero) in quantisers.items():
        users = list(tensor.uses())
        rounded = build("DequantizeLinear", build("QuantizeLinear", tensor, scale, zero), scale, zero)
        rounded.type = tensor.type
        rounded.shape = tensor.shape
        for node, place in users:
            node.replace_input_with(place, rounded)
    for float_layer in before_quantisers:
        # ONNX Runtime would round this float layer's weights by itself. A Max that changes nothing hides the pattern.
        float_layer.node.replace_input_with(0, build("Max", float_layer.inputs[0], np.finfo(np.float32).min))
    tidy(model)
    return model


def _store_integers(build: Builder, layer: WeightedLayer, plan: Plan, input_scale: np.float32) -> None:
    weights = plan.weights[layer.name]
    bias = layer.bias.astype(np.float64)
    if layer.name in plan.input_means:
        means = plan.input_means[layer.name].reshape(layer.groups, -1, 1)
        errors = (layer.weights - weights.real).sum(axis=2).reshape(layer.groups, -1, means.shape[1])
        bias += (errors @ means).ravel()
    zeros = np.zeros(len(bias), np.int8)
    stored = layer.as_stored(weights.integers)
    layer.node.resize_inputs(3)
    layer.node.replace_input_with(1, build("DequantizeLinear", stored, weights.scales, zeros, axis=layer.weight_axis))
    if plan.target.symmetric:
        layer.node.replace_input_with(2, build.constant(bias.astype(np.float32)))
    else:
        scales = weights.scales * input_scale
        integers = (bias / scales).round().clip(-(2**30), 2**30).astype(np.int32)
        layer.node.replace_input_with(2, build("DequantizeLinear", integers, scales, zeros.astype(np.int32), axis=0))
