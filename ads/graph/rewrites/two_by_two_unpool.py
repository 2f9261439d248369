"""A cheaper form of index-free unpooling, for the usual windows of 2x2.

Three smaller pools tell the winner apart: the first cell, the top row and the left column. So all the work is done on a
quarter of the cells, with no constant. Between quantised layers the whole of it runs on their bytes.
"""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, input_of, made_by, replace
from ads.graph.rewrites.index_free_unpool import Windows, pool_behind
from ads.graph.rewrites.unpooling import find_unpools


def lower_two_by_two(model: ir.Model) -> None:
    build = Builder(model.graph)
    for unpool in find_unpools(model.graph):
        pool = pool_behind(unpool)
        if pool is None:
            continue
        windows = Windows.of(pool)
        if windows.are_two_by_two:
            replace(unpool.outputs[0], _lower(build, windows, input_of(unpool)))


def _lower(build: Builder, windows: Windows, values: ir.Value) -> ir.Value:
    """Unpool on the bytes if both the pool's input and the values are quantised, and otherwise in float."""
    planes = input_of(windows.pool)
    of_planes = _dequantiser(planes)
    of_values = _dequantiser(values)
    if of_planes is None or of_values is None:
        return _unpool(build, windows, planes, values, ir.DataType.FLOAT)
    codes = _unpool(build, windows, input_of(of_planes), input_of(of_values), ir.DataType.UINT8)
    return build("DequantizeLinear", codes, *of_values.inputs[1:])


def _unpool(build: Builder, windows: Windows, planes: ir.Value, values: ir.Value, dtype: ir.DataType) -> ir.Value:
    whole = build("MaxPool", planes, kernel_shape=[2, 2], strides=[2, 2])
    not_first = build("Cast", _misses(build, planes, whole, windows, (1, 1)), to=dtype)
    not_top = build("Cast", _misses(build, planes, whole, windows, (1, 2)), to=dtype)
    not_left = build("Cast", _misses(build, planes, whole, windows, (2, 1)), to=dtype)
    later = build("Mul", values, not_first)
    below = build("Mul", values, not_top)
    last = build("Mul", below, not_left)
    cells = [build("Sub", values, later), build("Sub", later, below), build("Sub", below, last), last]
    unpooled = build("DepthToSpace", build("Concat", *cells, axis=1), blocksize=2, mode="DCR")
    return build.fit(unpooled, np.multiply(windows.pooled, 2).tolist(), (0, 0), windows.plane)


def _misses(build: Builder, planes: ir.Value, whole: ir.Value, windows: Windows, part: tuple[int, int]) -> ir.Value:
    """Return true for each window whose maximum is not in that top left part."""
    best = build("MaxPool", planes, kernel_shape=part, strides=[2, 2])
    best = build.fit(best, ((np.array(windows.plane) - part) // 2 + 1).tolist(), (0, 0), windows.pooled)
    return build("Less", best, whole)


def _dequantiser(value: ir.Value) -> ir.Node | None:
    """Return the node that makes `value` from bytes, if 0 stands for zero in them, as after a ReLU."""
    node = made_by(value, "DequantizeLinear")
    if node is None or len(node.inputs) < 3:
        return None
    zero = array_of(node.inputs[2])
    return node if zero is not None and zero.dtype == np.uint8 and zero.ndim == 0 and zero == 0 else None
