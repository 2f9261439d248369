"""Writes a GatherElements that OpenVINO refuses as a Gather from the flattened data.

OpenVINO demands that the data have the indices' shape, which ONNX does not. It also removes a Slice that comes before
the operator, and then refuses the shapes that it has made itself.
"""

import math

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, input_of, made_by, shape_of
from ads.graph.lowering.rule import Lowered


def lower_gather(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type != "GatherElements":
        return None
    data, indices = input_of(node), input_of(node, 1)
    shape = shape_of(data)
    axis = node.attributes.get_int("axis", 0) % len(shape)
    sides = list(shape_of(indices))
    sides[axis] = shape[axis]
    if tuple(sides) == shape and made_by(data, "Slice") is None:
        return None
    sides[axis] = 1
    firsts = np.ravel_multi_index(tuple(np.indices(sides)), shape).astype(np.int64)
    indices = build("Cast", indices, to=ir.DataType.INT64)
    from_start = build("Where", build("Less", indices, 0), build("Add", indices, shape[axis]), indices)
    cells = build("Add", build("Mul", from_start, math.prod(shape[axis + 1 :])), firsts)
    return build("Gather", build("Reshape", data, [-1]), cells)
