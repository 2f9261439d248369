"""One pass from a graph's input to its outputs that lowers each node, finds its shape, and folds it if it is constant.

The three cannot be passes of their own. A lowering needs the shapes before it, a shape may be computed from constants,
and ONNX infers no shape, or a wrong one, for some nodes until they are lowered.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from ads.base.errors import first_line
from ads.graph.builder import OPSET, Builder, array_of, has_static_shape, input_of, shape_of
from ads.graph.lowering.control_flow import is_sequence, is_sequence_operator
from ads.graph.lowering.newer_operators import require_our_opset
from ads.graph.lowering.rule import CannotLowerError, Lowered, Lowering, is_random, is_used, lower

_MAX_SHAPE_OPERAND = 1024
"""A larger constant is a weight, whose values say nothing about shapes."""
_MAX_GROWN = 2**18
"""A result that is larger than this, and than its operands, is left for the runtime to fold."""
_MAX_SLOW = 1024
_SLOW = {"Conv", "ConvTranspose", "Resize", "GridSample", "AveragePool", "MaxPool", "LpPool"}
"""ONNX's reference computes these cell by cell."""
_QUANTISERS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
"""A runtime computes in integers only where it finds these."""


def sweep(graph: ir.Graph, lowerings: Sequence[Lowering], may_vary: bool = False) -> None:
    """Give every value a static shape, from those of the graph's inputs. Raises `CannotLowerError`.

    With `may_vary`, a shape may depend on the frame, as after suppression. All that follows it is left as it is.
    """
    for node in graph:  # It also visits what the lowerings insert.
        if may_vary and _follows_varying_shape(node):
            require_our_opset(node)
            continue
        if lower(node, lowerings) or is_sequence_operator(node):
            continue
        if node.op_type == "If":
            _sweep_branches(node, lowerings, may_vary)
        else:
            infer_shapes(node)
        if lower(node, SIMPLIFICATIONS):
            continue
        if not may_vary and not all(has_static_shape(value) for value in node.outputs if is_used(value)):
            raise CannotLowerError(
                node,
                "gives a shape that depends on the frame's content",
                "Export the model without that step, or choose an output before it",
            )


def _follows_varying_shape(node: ir.Node) -> bool:
    return any(value is not None and not is_sequence(value) and not has_static_shape(value) for value in node.inputs)


def infer_shapes(node: ir.Node) -> None:
    """Set the types and shapes of a node's outputs, as our opset defines them."""
    if node.op_type == "Constant":
        tensor = ir.convenience.get_const_tensor(node.outputs[0], propagate_shape_type=True)
        if tensor is None:
            raise CannotLowerError(node, "is sparse")
        return
    proto = _alone(node)
    types = {}
    data = {}
    for name, value in zip(proto.input, node.inputs, strict=True):
        if value is not None:
            if is_sequence(value):
                raise CannotLowerError(node, "reads a list of tensors in a way that depends on the frame's content")
            types[name] = onnx.helper.make_tensor_type_proto(int(value.dtype or 0), shape_of(value))
            array = array_of(value) if math.prod(shape_of(value)) <= _MAX_SHAPE_OPERAND else None
            if array is not None:
                data[name] = onnx.numpy_helper.from_array(array)
    try:
        found = onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(node.op_type, OPSET), proto, types, data)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        operands = ", ".join(f"{value.dtype} {value.shape}" for value in node.inputs if value is not None)
        raise CannotLowerError(
            node,
            f"cannot take {operands} in opset {OPSET} ({first_line(error)})",
            "Check the input's size, or export the model again without that node",
        ) from error
    for name, output in zip(proto.output, node.outputs, strict=True):
        if name in found:
            output.type = ir.serde.deserialize_type_proto_for_type(found[name])
            output.shape = ir.serde.deserialize_type_proto_for_shape(found[name])
    if node.op_type == "MaxUnpool" and len(node.inputs) > 2:  # ONNX infers nothing from its third input.
        shape = array_of(node.inputs[2])
        if shape is not None:
            node.outputs[0].shape = ir.Shape(shape.tolist())


def _fold(build: Builder, node: ir.Node) -> Lowered:
    """Compute a node whose inputs are all constant."""
    if node.op_type in ("Constant", "If", *_QUANTISERS) or is_random(node):
        return None
    arrays = {f"in{place}": array_of(value) for place, value in enumerate(node.inputs) if value is not None}
    if any(array is None for array in arrays.values()):
        return None
    size = sum(math.prod(shape_of(value)) for value in node.outputs if has_static_shape(value))
    operands = sum(math.prod(shape_of(value)) for value in node.inputs if value is not None)
    if size > (_MAX_SLOW if node.op_type in _SLOW else max(_MAX_GROWN, operands)):
        return None
    try:
        evaluator: Any = ReferenceEvaluator(_alone(node), opsets={"": OPSET})
        with np.errstate(all="ignore"):
            results = evaluator.run(None, arrays)
    except Exception:  # The reference has gaps, and raises many kinds. The runtime then folds the node.
        return None
    return [
        build.constant(np.array(result, value.dtype.numpy() if value.dtype else None, order="C"))
        for result, value in zip(results, node.outputs, strict=False)
    ]


def _without_running(build: Builder, node: ir.Node) -> Lowered:
    """Answer what follows from the input's shape and type alone."""
    if node.op_type == "Shape":
        start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end")
        return build.constant(np.array(shape_of(node.inputs[0])[start:end], np.int64))
    if node.op_type == "Size":
        return build.constant(np.int64(math.prod(shape_of(node.inputs[0]))))
    if node.op_type == "CastLike":
        return build("Cast", input_of(node), to=input_of(node, 1).dtype)
    result = node.outputs[0]
    is_empty = len(node.outputs) == 1 and has_static_shape(result) and 0 in shape_of(result)
    if is_empty and result.dtype is not None and node.op_type != "Constant":  # OpenVINO mistakes their ranks.
        return build.constant(np.zeros(shape_of(result), result.dtype.numpy()))
    if node.op_type.startswith("Scatter") and 0 in shape_of(node.inputs[2]):
        return build("Identity", input_of(node))
    changes_nothing = node.op_type == "Identity" or (node.op_type == "Cast" and input_of(node).dtype == result.dtype)
    if changes_nothing and not result.is_graph_output():
        return input_of(node)
    return None


SIMPLIFICATIONS: tuple[Lowering, ...] = (_without_running, _fold)
"""For a node whose outputs have their types."""


def _sweep_branches(node: ir.Node, lowerings: Sequence[Lowering], may_vary: bool) -> None:
    branches = [node.attributes[name].as_graph() for name in ("then_branch", "else_branch")]
    for branch in branches:
        sweep(branch, lowerings, may_vary)
    for output, first, second in zip(node.outputs, branches[0].outputs, branches[1].outputs, strict=True):
        output.type = first.type
        output.shape = first.shape if first.shape == second.shape else None


def _alone(node: ir.Node) -> onnx.NodeProto:
    """Return the node with its values named by their places, since names may clash while a graph is edited."""
    inputs = ["" if value is None else f"in{place}" for place, value in enumerate(node.inputs)]
    proto = onnx.helper.make_node(node.op_type, inputs, [f"out{place}" for place in range(len(node.outputs))])
    proto.attribute.extend(ir.serde.serialize_attribute(attribute) for attribute in node.attributes.values())
    return proto
