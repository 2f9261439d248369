"""Layers that have an operator of their own in later opsets or in ONNX Runtime, in the forms that runtimes fuse."""

import math

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, shape_of


def gelu(build: Builder, values: ir.Value, by_tanh: bool = False) -> ir.Value:
    if by_tanh:
        cubic = build("Mul", build("Pow", values, np.float32(3)), np.float32(0.044715))
        curve = build("Tanh", build("Mul", build("Add", values, cubic), np.float32(math.sqrt(2 / math.pi))))
    else:
        curve = build("Erf", build("Div", values, np.float32(math.sqrt(2))))
    return build("Mul", build("Mul", values, build("Add", curve, np.float32(1))), np.float32(0.5))


def rms_norm(build: Builder, values: ir.Value, scale: ir.Value, axes: list[int], epsilon: float) -> ir.Value:
    mean_square = build("ReduceMean", build("Pow", values, np.float32(2)), axes)
    return build("Mul", build("Div", values, build("Sqrt", build("Add", mean_square, np.float32(epsilon)))), scale)


def group_norm(
    build: Builder, planes: ir.Value, scale: ir.Value, bias: ir.Value, groups: int, epsilon: float
) -> ir.Value:
    """`scale` and `bias` have a number for each channel or, as in opset 18, for each group."""
    shape = shape_of(planes)
    grouped = build("Reshape", planes, [shape[0], groups, -1])
    if shape_of(scale) == (groups,):
        return build("Reshape", build("InstanceNormalization", grouped, scale, bias, epsilon=epsilon), shape)
    ones, zeros = np.ones(groups, np.float32), np.zeros(groups, np.float32)
    normal = build("Reshape", build("InstanceNormalization", grouped, ones, zeros, epsilon=epsilon), shape)
    by_channel = [-1] + [1] * (len(shape) - 2)
    return build("Add", build("Mul", normal, build("Reshape", scale, by_channel)), build("Reshape", bias, by_channel))


def split_heads(build: Builder, tokens: ir.Value, heads: int) -> ir.Value:
    return build("Transpose", build("Reshape", tokens, [0, 0, heads, -1]), perm=[0, 2, 1, 3])


def join_heads(build: Builder, by_head: ir.Value) -> ir.Value:
    return build("Reshape", build("Transpose", by_head, perm=[0, 2, 1, 3]), [0, 0, -1])


def attention(
    build: Builder, query: ir.Value, key: ir.Value, value: ir.Value, scale: float, bias: ir.Value | None
) -> ir.Value:
    """The operands are batch x heads x tokens x channels."""
    scores = build("MatMul", build("Mul", query, np.float32(scale)), build("Transpose", key, perm=[0, 1, 3, 2]))
    return build("MatMul", build("Softmax", plus(build, scores, bias), axis=-1), value)


def plus(build: Builder, values: ir.Value, bias: ir.Value | None) -> ir.Value:
    return values if bias is None else build("Add", values, bias)
