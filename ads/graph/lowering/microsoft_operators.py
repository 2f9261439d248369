"""Writes the operators that ONNX Runtime's optimisers fuse a graph into as the standard ones that they came from."""

import math

import numpy as np
import onnx
import onnx_ir as ir

from ads.graph.builder import Builder, attributes_of, input_of, inputs_of, shape_of
from ads.graph.lowering import layers
from ads.graph.lowering.newer_operators import rms_norm
from ads.graph.lowering.rule import CannotLowerError, Lowered, Lowering

_ALSO_STANDARD = ("GridSample", "LayerNormalization", "Trilu", "Range", "QuantizeLinear", "DequantizeLinear")


def move_to_own_domain(model: ir.Model) -> None:
    """ONNX Runtime puts two operators in the standard domain of opsets that lack them, where ONNX's tools fail."""
    for node in model.graph.all_nodes():
        is_early = node.op_type == "LayerNormalization" and not onnx.defs.has(node.op_type, model.opset_imports[""])
        if not node.domain and (is_early or node.op_type == "SimplifiedLayerNormalization"):
            node.domain = "com.microsoft"
            model.opset_imports.setdefault(node.domain, 1)


def lower_microsoft_operator(build: Builder, node: ir.Node) -> Lowered:
    """Raises `CannotLowerError` for any other operator that is not standard."""
    if not node.domain:
        return None
    if node.domain == "com.microsoft" and node.op_type in _ALSO_STANDARD:
        return build(node.op_type, *node.inputs, **attributes_of(node))
    lowering = _LOWERINGS.get(node.op_type) if node.domain == "com.microsoft" else None
    lowered = None if lowering is None else lowering(build, node)
    if lowered is not None:
        return lowered
    if node.domain.startswith("com.m"):
        raise CannotLowerError(
            node, "runs on ONNX Runtime only", "Give the file as it was before ONNX Runtime optimised it"
        )
    raise CannotLowerError(node, "is not a standard operator")


def _biased_gelu(build: Builder, node: ir.Node) -> Lowered:
    return layers.gelu(build, layers.plus(build, *inputs_of(node, 2)), by_tanh=node.op_type == "FastGelu")


def _quick_gelu(build: Builder, node: ir.Node) -> Lowered:
    scaled = build("Mul", input_of(node), np.float32(node.attributes.get_float("alpha", 1.702)))
    return build("Mul", input_of(node), build("Sigmoid", scaled))


def _fused_convolution(build: Builder, node: ir.Node) -> Lowered:
    planes, weights, bias, shortcut = inputs_of(node, 4)
    attributes = attributes_of(node)
    activation, parameters = attributes.pop("activation", None), attributes.pop("activation_params", ())
    sums = layers.plus(build, build("Conv", planes, weights, bias, **attributes), shortcut)
    if activation == "Clip":
        return build("Clip", sums, *map(np.float32, parameters))
    return build(activation or "Identity", sums, **dict(zip(("alpha", "beta"), parameters, strict=False)))


def _fused_gemm(build: Builder, node: ir.Node) -> Lowered:
    attributes = attributes_of(node)
    activation = attributes.pop("activation", "Identity")
    names = [name for name in attributes if name.startswith("activation_")]
    parameters = {name.removeprefix("activation_"): attributes.pop(name) for name in names}
    return build(activation, build("Gemm", *node.inputs, **attributes), **parameters)


def _fused_matrix_product(build: Builder, node: ir.Node) -> Lowered:
    operands = []
    for side, operand in zip("AB", node.inputs, strict=True):
        order = list(range(len(shape_of(operand))))
        if node.attributes.get_int(f"transBatch{side}", 0):
            order = [*order[1:-1], 0, order[-1]]
        if node.attributes.get_int(f"trans{side}", 0):
            order[-2:] = reversed(order[-2:])
        operands.append(operand if order == sorted(order) else build("Transpose", operand, perm=order))
    return build("Mul", build("MatMul", *operands), np.float32(node.attributes.get_float("alpha", 1.0)))


def _norm_of_sum(build: Builder, node: ir.Node) -> Lowered:
    values, shortcut, scale, *rest = inputs_of(node, 5)
    epsilon = node.attributes.get_float("epsilon", 1e-12)
    is_rms = node.op_type == "SkipSimplifiedLayerNormalization"
    sums = build("Add", layers.plus(build, values, rest[0 if is_rms else 1]), shortcut)
    if is_rms:
        return [layers.rms_norm(build, sums, scale, [-1], epsilon), None, None, sums]
    return [build("LayerNormalization", sums, scale, rest[0], epsilon=epsilon), None, None, sums]


def _integer_product(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type == "DynamicQuantizeMatMul":
        values, weights, weight_scale, weight_zero, bias = inputs_of(node, 5)
        integers, scale, zero = build.add(ir.node("DynamicQuantizeLinear", [values], num_outputs=3)).outputs
    else:
        integers, weights, scale, weight_scale, zero, weight_zero, bias = inputs_of(node, 7)
    sums = build("Cast", build("MatMulInteger", integers, weights, zero, weight_zero), to=ir.DataType.FLOAT)
    return layers.plus(build, build("Mul", sums, build("Mul", scale, weight_scale)), bias)


def _attention(build: Builder, node: ir.Node) -> Lowered:
    """Both operators in their plain form: no mask but a bias, and no memory of earlier tokens."""
    attributes = attributes_of(node)
    if attributes.get("unidirectional") or attributes.get("do_rotary") or any(node.inputs[6:]):
        return None
    if node.op_type == "Attention":
        tokens, weights, bias, mask, past, score_bias = inputs_of(node, 6)
        if mask is not None or past is not None:
            return None
        widths = list(attributes.get("qkv_hidden_sizes", [shape_of(weights)[1] // 3] * 3))
        operands = _in_three(build, layers.plus(build, build("MatMul", tokens, weights), bias), widths)
    else:
        *operands, bias, mask, score_bias = inputs_of(node, 6)
        if mask is not None or any(each is None or len(shape_of(each)) != 3 for each in operands):
            return None
        widths = [shape_of(each)[2] for each in operands]
        if bias is not None:
            operands = [build("Add", *pair) for pair in zip(operands, _in_three(build, bias, widths), strict=True)]
    heads = attributes["num_heads"]
    scale = attributes.get("scale") or 1 / math.sqrt(widths[0] // heads)
    query, key, value = (layers.split_heads(build, each, heads) for each in operands)
    return layers.join_heads(build, layers.attention(build, query, key, value, scale, score_bias))


def _in_three(build: Builder, values: ir.Value, widths: list[int]) -> list[ir.Value]:
    return list(build.add(ir.node("Split", [values, build.constant(widths)], {"axis": -1}, num_outputs=3)).outputs)


_LOWERINGS: dict[str, Lowering] = {
    "Attention": _attention,
    "BiasGelu": _biased_gelu,
    "DynamicQuantizeMatMul": _integer_product,
    "FastGelu": _biased_gelu,
    "FusedConv": _fused_convolution,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matrix_product,
    "Gelu": _biased_gelu,
    "MatMulIntegerToFloat": _integer_product,
    "MultiHeadAttention": _attention,
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": rms_norm,
    "SkipLayerNormalization": _norm_of_sum,
    "SkipSimplifiedLayerNormalization": _norm_of_sum,
}
