"""Rewrites the two norms that OpenVINO gets wrong or refuses."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, attributes_of, input_of, shape_of
from ads.graph.lowering.rule import Lowered


def lower_norm(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type == "LpNormalization":  # It divides a vector of zeros by zero.
        length = build(
            f"ReduceL{node.attributes.get_int('p', 2)}", input_of(node), [node.attributes.get_int("axis", -1)]
        )
        return build("Div", input_of(node), build("Max", length, build("CastLike", np.finfo(np.float32).tiny, length)))
    if node.op_type == "LayerNormalization":  # It does not broadcast the scale and the bias.
        shape = shape_of(node.inputs[0])[node.attributes.get_int("axis", -1) :]
        operands = [value for value in node.inputs[1:] if value is not None]
        if any(np.prod(shape_of(value)) < np.prod(shape) for value in operands):
            expanded = [build("Expand", value, shape) for value in operands]
            return build("LayerNormalization", input_of(node), *expanded, **attributes_of(node))
    return None
