"""Lowers any unpooling to standard operators. It is slow, and serves what has no index-free form."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, replace, shape_of
from ads.graph.rewrites.unpooling import find_unpools


def lower_to_scatter(model: ir.Model) -> None:
    """Lower every unpooling. Where overlapping windows name one cell, the last value wins, as in PyTorch on the CPU.

    ONNX leaves the order of a plain scatter open. So the highest position is scattered, and gathered from.
    """
    build = Builder(model.graph)
    for unpool in find_unpools(model.graph):
        batch, channels, height, width = shape_of(unpool.outputs[0])
        planes = batch * channels
        count = int(np.prod(shape_of(unpool.inputs[0])[2:]))
        values, indices = (build("Reshape", value, [planes, count]) for value in unpool.inputs)
        positions = build("Expand", build("Range", 1, count + 1, 1), [planes, count])
        nowhere = build("Expand", 0, [planes, height * width])
        sources = build("ScatterElements", nowhere, indices, positions, axis=1, reduction="max")
        cells = build("GatherElements", build("Pad", values, [0, 1, 0, 0]), sources, axis=1)
        replace(unpool.outputs[0], build("Reshape", cells, [batch, channels, height, width]))
