"""Writes a plan into a float graph as QuantizeLinear and DequantizeLinear, in the form that runtimes fuse."""

import numpy as np
import onnx_ir as ir

from ads.export.quantise.layers import all_layers, convolutions, integer_tensors, scale_owner
from ads.export.quantise.operators.attention import Attention
from ads.export.quantise.operators.conv import Conv
from ads.export.quantise.operators.layer import WeightedLayer
from ads.export.quantise.plan import Plan, Range, ScaleAndZero, scale_and_zero
from ads.graph.builder import Builder, name_of, shape_of, tidy


def apply_plan(float_model: ir.Model, plan: Plan) -> ir.Model:
    """Return a quantised copy. Lower unpooling only after this, so that no quantiser lands inside its comparison."""
    model = float_model.clone()
    build = Builder(model.graph)
    symmetric = plan.target.symmetric
    layers = all_layers(model.graph)
    integer_layers = convolutions(layer for layer in layers if layer.name in plan.weights)

    def range_of(tensor: ir.Value) -> Range:
        return plan.ranges[name_of(scale_owner(tensor))]

    quantisers = {
        tensor: scale_and_zero(range_of(tensor), symmetric)
        for tensor in integer_tensors(model.graph, integer_layers, plan.weights if symmetric else plan.unrounded)
    }
    for layer in integer_layers:
        input_scale, _ = quantisers[layer.input]
        _store_integers(build, layer, plan, input_scale)
    with_weights = [each for each in layers if isinstance(each, WeightedLayer)]
    before_quantisers = [each for each in with_weights if each.name not in plan.weights and each.output in quantisers]
    for product in layers:
        if product.name in plan.attention:
            left, right = product.inputs
            for place, quantiser in enumerate(Attention.quantisers(range_of(left), range_of(right), plan.target)):
                product.node.replace_input_with(place, _rounded(build, product.inputs[place], quantiser))
    for tensor, quantiser in quantisers.items():
        users = list(tensor.uses())
        rounded = _rounded(build, tensor, quantiser)
        for node, place in users:
            node.replace_input_with(place, rounded)
    for float_layer in before_quantisers:
        # ONNX Runtime would round this float layer's weights by itself. A Max that changes nothing hides the pattern.
        float_layer.node.replace_input_with(0, build("Max", float_layer.input, np.finfo(np.float32).min))
    tidy(model)
    return model


def _rounded(build: Builder, tensor: ir.Value, quantiser: ScaleAndZero) -> ir.Value:
    rounded = build("DequantizeLinear", build("QuantizeLinear", tensor, *quantiser), *quantiser)
    rounded.type = tensor.type
    rounded.shape = tensor.shape
    return rounded


def _store_integers(build: Builder, layer: Conv, plan: Plan, input_scale: np.float32) -> None:
    weights = plan.weights[layer.name]
    bias = layer.bias.astype(np.float64)
    if layer.name in plan.input_means:
        means = plan.input_means[layer.name].reshape(layer.groups, -1, 1)
        errors = (layer.weights - weights.real).sum(axis=2).reshape(layer.groups, -1, means.shape[1])
        bias += (errors @ means).ravel()
    zeros = np.zeros(len(bias), np.int8)
    stored = weights.integers.reshape(shape_of(layer.node.inputs[1]))
    layer.node.resize_inputs(3)
    layer.node.replace_input_with(1, build("DequantizeLinear", stored, weights.scales, zeros, axis=0))
    if plan.target.symmetric:
        layer.node.replace_input_with(2, build.constant(bias.astype(np.float32)))
    else:
        scales = weights.scales * input_scale
        integers = (bias / scales).round().clip(-(2**30), 2**30).astype(np.int32)
        layer.node.replace_input_with(2, build("DequantizeLinear", integers, scales, zeros.astype(np.int32), axis=0))
