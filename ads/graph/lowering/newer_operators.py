"""Writes the operators of later opsets in ours. ONNX's own converter goes down for few of them."""

import math
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from ads.graph.builder import OPSET, Builder, array_of, attributes_of, input_of, inputs_of, name_of, shape_of
from ads.graph.lowering import layers
from ads.graph.lowering.rule import CannotLowerError, Lowered, Lowering, splice

_WITHOUT_EFFECT = {"saturate", "round_mode", "stash_type", "precision", "output_dtype"}
"""Attributes that matter only to types that are no longer in the graph, or that a zero point states too."""
_EIGHT_BITS = (ir.DataType.INT8, ir.DataType.UINT8)


def lower_newer_operator(opset: int, build: Builder, node: ir.Node) -> Lowered:
    """Lower a standard node of a graph of `opset`, or leave it with the attributes that our opset has."""
    if node.domain:
        return None
    if not onnx.defs.has(node.op_type, opset):
        raise CannotLowerError(node, f"is not in opset {opset} of onnx {onnx.__version__}", "Upgrade the onnx package")
    special = _LOWERINGS.get(node.op_type)
    lowered = None if special is None else special(build, node)
    if lowered is not None:
        return lowered
    theirs = onnx.defs.get_schema(node.op_type, opset)
    ours = onnx.defs.get_schema(node.op_type, OPSET) if onnx.defs.has(node.op_type, OPSET) else None
    if ours is None:
        return _by_definition(build, node, theirs, f"is not in opset {OPSET}")
    for name in [name for name in node.attributes if name not in ours.attributes]:
        default = theirs.attributes[name].default_value
        is_default = bool(default.name) and ir.serde.deserialize_attribute(default).value == node.attributes[name].value
        if name not in _WITHOUT_EFFECT and not is_default:
            return _by_definition(build, node, theirs, f"has the attribute {name}, which opset {OPSET} lacks")
        del node.attributes[name]
    if not ours.has_type_and_shape_inference_function:
        return _by_definition(build, node, theirs, "has no rule for its shape")
    return None


def require_our_opset(node: ir.Node) -> None:
    """For a node that cannot be lowered, since its shapes vary. It may only lose attributes that have no effect."""
    fix = f"Export the model at opset {OPSET} or lower, with standard operators"
    if node.domain or not onnx.defs.has(node.op_type, OPSET):
        raise CannotLowerError(node, f"is not in opset {OPSET}", fix)
    known = onnx.defs.get_schema(node.op_type, OPSET).attributes
    for name in [name for name in node.attributes if name not in known]:
        if name not in _WITHOUT_EFFECT:
            raise CannotLowerError(node, f"has the attribute {name}, which opset {OPSET} lacks", fix)
        del node.attributes[name]


def _by_definition(build: Builder, node: ir.Node, schema: Any, problem: str) -> Lowered:
    """Build the function by which ONNX defines the operator."""
    if schema.has_context_dependent_function:
        types = [
            onnx.TypeProto() if each is None else onnx.helper.make_tensor_type_proto(each.dtype or 0, shape_of(each))
            for each in node.inputs
        ]
        body = onnx.FunctionProto.FromString(
            schema.get_context_dependent_function(
                ir.to_proto(node).SerializeToString(), [each.SerializeToString() for each in types]
            )
        )
    else:
        body = schema.function_body if schema.has_function else onnx.FunctionProto()
    if not body.node:
        raise CannotLowerError(node, f"{problem}, and has no form in simpler operators")
    made = {name for inner in body.node for name in inner.output}
    names = list(body.output)
    body.output[:] = [name for name in names if name in made]  # The node does not ask for the others.
    function = ir.serde.deserialize_function(body)
    for inner in function.all_nodes():
        for name, reference in list(inner.attributes.items()):
            if reference.ref_attr_name is not None:
                given = node.attributes.get(reference.ref_attr_name)
                if given is None:
                    given = ir.serde.deserialize_attribute(schema.attributes[reference.ref_attr_name].default_value)
                inner.attributes[name] = ir.Attr(name, given.type, given.value)
    outputs = dict(zip(body.output, splice(build, function.graph, node.inputs), strict=True))
    return [outputs.get(name) for name in names]


def _gelu(build: Builder, node: ir.Node) -> Lowered:
    return layers.gelu(build, input_of(node), by_tanh=node.attributes.get_string("approximate") == "tanh")


def rms_norm(build: Builder, node: ir.Node) -> Lowered:
    rank = len(shape_of(node.inputs[0]))
    axes = list(range(node.attributes.get_int("axis", -1) % rank - rank, 0))
    return layers.rms_norm(build, input_of(node), input_of(node, 1), axes, node.attributes.get_float("epsilon", 1e-5))


def _group_norm(build: Builder, node: ir.Node) -> Lowered:
    planes, scale, bias = inputs_of(node, 3)
    groups, epsilon = node.attributes["num_groups"].as_int(), node.attributes.get_float("epsilon", 1e-5)
    return layers.group_norm(build, planes, scale, bias, groups, epsilon)


def _attention(build: Builder, node: ir.Node) -> Lowered:
    """Write plain attention without the masks and copies of ONNX's definition, which serves for the rest."""
    query, key, value, mask = inputs_of(node, 4)
    attributes = attributes_of(node)
    is_flat = len(shape_of(query)) == 3
    heads = attributes["q_num_heads"] if is_flat else shape_of(query)[1]
    key_heads = attributes["kv_num_heads"] if is_flat else shape_of(key)[1]
    has_window = max(attributes.get("left_window_size", -1), attributes.get("right_window_size", -1)) >= 0
    if mask is not None or any(node.inputs[4:]) or any(output.uses() for output in node.outputs[1:]):
        return None
    if heads != key_heads or has_window or attributes.get("is_causal") or attributes.get("softcap"):
        return None
    scale = attributes.get("scale", 1 / math.sqrt(shape_of(query)[-1] // (heads if is_flat else 1)))
    if not is_flat:
        return layers.attention(build, query, key, value, scale, None)
    query, key, value = (layers.split_heads(build, each, heads) for each in (query, key, value))
    return layers.join_heads(build, layers.attention(build, query, key, value, scale, None))


def _grid_sample(build: Builder, node: ir.Node) -> Lowered:
    mode = node.attributes.get_string("mode")
    if mode in ("linear", "cubic"):
        node.attributes["mode"] = ir.AttrString("mode", f"bi{mode}")
    return None


def _affine_grid(build: Builder, node: ir.Node) -> Lowered:
    size = array_of(node.inputs[1])
    if size is None:
        return None
    batch, _, *sides = size.tolist()
    if node.attributes.get_int("align_corners", 0):
        steps = [np.linspace(-1, 1, side) for side in sides]
    else:
        steps = [(2 * np.arange(side) + 1) / side - 1 for side in sides]
    places = np.stack([*reversed(np.meshgrid(*steps, indexing="ij")), np.ones(sides)], axis=-1).astype(np.float32)
    grid = build("MatMul", places.reshape(-1, len(sides) + 1), build("Transpose", input_of(node), perm=[0, 2, 1]))
    return build("Reshape", grid, [batch, *sides, len(sides)])


def _fourier_transform(build: Builder, node: ir.Node) -> Lowered:
    axis = array_of(inputs_of(node, 3)[2])
    if axis is None:
        return None
    axis_from_start = axis.item() % len(shape_of(node.inputs[0]))
    return build("DFT", *node.inputs[:2], axis=axis_from_start, **attributes_of(node))


def _largest_or_least(build: Builder, node: ir.Node) -> Lowered:
    if input_of(node).dtype != ir.DataType.BOOL:
        return None
    numbers = build("Cast", input_of(node), to=ir.DataType.INT32)
    return build("Cast", build(node.op_type, numbers, *node.inputs[1:], **attributes_of(node)), to=ir.DataType.BOOL)


def _remainder(build: Builder, node: ir.Node) -> Lowered:
    dividend, divisor = inputs_of(node, 2)
    if node.attributes.get_int("fmod", 0) or not dividend.dtype.is_floating_point():
        return None
    return build("Sub", dividend, build("Mul", build("Floor", build("Div", dividend, divisor)), divisor))


def _quantise(build: Builder, node: ir.Node) -> Lowered:
    values, scale, zero = inputs_of(node, 3)
    dtype = ir.DataType(node.attributes.get_int("output_dtype", 0) or ir.DataType.UINT8) if zero is None else zero.dtype
    if dtype not in _EIGHT_BITS:
        raise CannotLowerError(node, f"quantises to {dtype}", "Quantise to 8-bit integers, or give the float model")
    if zero is None and dtype == ir.DataType.INT8:
        zeros = np.zeros(shape_of(scale), np.int8)
        return build("QuantizeLinear", values, scale, zeros, **attributes_of(node))
    return None


def _dequantise(build: Builder, node: ir.Node) -> Lowered:
    """Weights in four bits or in blocks only make a file smaller, so they become floats."""
    if input_of(node).dtype in (*_EIGHT_BITS, ir.DataType.INT32) and not node.attributes.get_int("block_size", 0):
        return None
    arrays = {name_of(value): array_of(value) for value in node.inputs if value is not None}
    if any(array is None for array in arrays.values()):
        return None
    evaluator: Any = ReferenceEvaluator(ir.to_proto(node))
    return build.constant(evaluator.run(None, arrays)[0].astype(np.float32))


_LOWERINGS: dict[str, Lowering] = {
    "AffineGrid": _affine_grid,
    "Attention": _attention,
    "DequantizeLinear": _dequantise,
    "DFT": _fourier_transform,
    "Gelu": _gelu,
    "GridSample": _grid_sample,
    "GroupNormalization": _group_norm,
    "Mod": _remainder,
    "QuantizeLinear": _quantise,
    "ReduceMax": _largest_or_least,
    "ReduceMin": _largest_or_least,
    "RMSNormalization": rms_norm,
}
