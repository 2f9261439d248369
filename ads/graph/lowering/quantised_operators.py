"""Writes integer operators such as QLinearConv as a float operator between quantisers, which both runtimes fuse."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, attributes_of, inputs_of, producer_of, shape_of
from ads.graph.lowering.rule import Lowered

_OF_ONE = ("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")
_OF_TWO = ("QLinearAdd", "QLinearMul", "QLinearConv", "QLinearMatMul")
_SOFTMAX_ALONG_ONE_AXIS = 13
"""Before this opset, Softmax ran over all the axes from its own on."""


def lower_quantised_operator(build: Builder, node: ir.Node) -> Lowered:
    attributes = attributes_of(node)
    if node.domain not in ("", "com.microsoft") or attributes.pop("channels_last", 0):
        return None
    inputs = inputs_of(node, max(9, len(node.inputs)))
    operator = node.op_type.removeprefix("QLinear")
    if node.op_type in _OF_ONE:
        result = _of_one(build, operator, _dequantised(build, inputs[:3]), shape_of(inputs[0]), attributes)
        output = inputs[3:5]
    elif node.op_type in _OF_TWO:
        is_convolution = operator == "Conv"
        operands = [_dequantised(build, inputs[:3]), _dequantised(build, inputs[3:6], 0 if is_convolution else -1)]
        if is_convolution and inputs[8] is not None:
            operands.append(_bias(build, inputs[8], inputs[1], inputs[4]))
        result = build(operator, *operands, **attributes)
        output = inputs[6:8]
    elif node.op_type == "QGemm":
        channel_axis = 0 if attributes.get("transB") else 1
        operands = [_dequantised(build, inputs[:3]), _dequantised(build, inputs[3:6], channel_axis)]
        if inputs[6] is not None:
            operands.append(_bias(build, inputs[6], inputs[1], inputs[4]))
        result = build("Gemm", *operands, beta=attributes.get("alpha", 1.0), **attributes)
        output = inputs[7:9]
    elif node.op_type == "QLinearConcat":
        parts = [_dequantised(build, inputs[start : start + 3]) for start in range(2, len(node.inputs), 3)]
        result = build("Concat", *parts, **attributes)
        output = inputs[:2]
    elif node.op_type == "QLinearWhere":
        result = build("Where", inputs[0], _dequantised(build, inputs[1:4]), _dequantised(build, inputs[4:7]))
        output = inputs[7:9]
    else:
        return None
    producer_of(result).name = node.name
    scale, zero = output
    if scale is None:
        return result
    if zero is None:
        zero = np.zeros((), inputs[0].dtype.numpy())
    return build("QuantizeLinear", result, scale, zero)


def _of_one(
    build: Builder, operator: str, values: ir.Value, shape: tuple[int, ...], attributes: dict[str, Any]
) -> ir.Value:
    if attributes.pop("opset", _SOFTMAX_ALONG_ONE_AXIS) < _SOFTMAX_ALONG_ONE_AXIS:
        rows = build("Flatten", values, axis=attributes.get("axis", -1))
        return build("Reshape", build("Softmax", rows), shape)
    return build(operator, values, **attributes)


def _dequantised(build: Builder, operands: list[Any], channel_axis: int = 1) -> ir.Value:
    integers, scale, zero = operands
    if np.prod(shape_of(scale)) == 1:
        return build("DequantizeLinear", integers, scale, zero)
    if zero is not None:
        zero = build("Expand", zero, shape_of(scale))
    return build("DequantizeLinear", integers, scale, zero, axis=channel_axis % len(shape_of(integers)))


def _bias(build: Builder, integers: ir.Value, input_scale: ir.Value, weight_scale: ir.Value) -> ir.Value:
    scale = build("Mul", input_scale, weight_scale)
    zeros = np.zeros(shape_of(weight_scale), np.int32)
    return build("DequantizeLinear", integers, scale, zeros, axis=len(shape_of(integers)) - 1)
