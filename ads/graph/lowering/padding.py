"""Writes a Pad that wraps around, which our opset lacks, by picking the rows and columns that it repeats."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, inputs_of, shape_of
from ads.graph.lowering.rule import Lowered


def lower_padding(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type != "Pad" or node.attributes.get_string("mode") != "wrap":
        return None
    values, pads, _, axes = inputs_of(node, 4)
    shape = shape_of(values)
    amounts = array_of(pads)
    places = np.arange(len(shape)) if axes is None else array_of(axes)
    if amounts is None or places is None:
        return None
    for axis, (before, after) in zip(places.tolist(), amounts.reshape(2, -1).T, strict=True):
        if before or after:
            kept = np.arange(max(-before, 0), shape[axis] - max(-after, 0))
            values = build("Gather", values, np.pad(kept, (max(before, 0), max(after, 0)), "wrap"), axis=axis)
    return values
