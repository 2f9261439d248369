"""A deformable convolution as GridSample, which fetches each tap's input, and a 1x1 convolution over all of those."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, inputs_of, shape_of
from ads.graph.lowering.rule import Lowered


def lower_deformable_convolution(build: Builder, node: ir.Node) -> Lowered:
    planes, weights, offsets, bias, mask = inputs_of(node, 5)
    if node.op_type != "DeformConv" or len(shape_of(planes)) != 4:
        return None
    batch, channels, *size = shape_of(planes)
    filters, _, *kernel = shape_of(weights)
    rows, columns = shape_of(offsets)[2:]
    taps = kernel[0] * kernel[1]
    groups = batch * node.attributes.get_int("offset_group", 1)
    strides, dilations = (np.array(node.attributes.get_ints(name, (1, 1))) for name in ("strides", "dilations"))
    before = np.array(node.attributes.get_ints("pads", (0, 0))[:2])

    in_kernel = np.indices(kernel).reshape(2, taps).T * dilations
    in_plane = np.indices((rows, columns)).reshape(2, -1).T * strides - before
    at_rest = (in_kernel[:, None] + in_plane).astype(np.float32)  # taps x cells x (row, column)
    moves = build("Transpose", build("Reshape", offsets, [groups, taps, 2, -1]), perm=[0, 1, 3, 2])
    centres = build("Add", moves, at_rest + np.float32(0.5))
    grid = build("Sub", build("Mul", centres, (2 / np.array(size)).astype(np.float32)), np.float32(1))
    fetched = build("GridSample", build("Reshape", planes, [groups, -1, *size]), build("Gather", grid, [1, 0], axis=3))
    if mask is not None:
        fetched = build("Mul", fetched, build("Reshape", mask, [groups, 1, taps, -1]))
    stacked = build("Reshape", fetched, [batch, channels * taps, rows, columns])
    flat_weights = build("Reshape", weights, [filters, -1, 1, 1])
    return build("Conv", stacked, flat_weights, bias, group=node.attributes.get_int("group", 1))
