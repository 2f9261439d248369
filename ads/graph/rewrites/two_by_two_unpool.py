"""A cheaper form of index-free unpooling, for the usual windows of 2x2.

Three smaller pools tell the winner apart: the first cell, the top row and the left column. So all the work is done on a
quarter of the cells, with no constant. Between quantised layers the whole of it runs on their bytes.
"""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, input_of, made_by, replace, shape_of
from ads.graph.rewrites.index_free_unpool import Windows, pool_behind
from ads.graph.rewrites.unpooling import find_unpools


def lower_two_by_two(model: ir.Model) -> None:
    build = Builder(model.graph)
    for unpool in find_unpools(model.graph):
        if (pool := pool_behind(unpool)) is None or not (windows := Windows.of(pool)).are_two_by_two:
            continue
        planes, values = input_of(pool), input_of(unpool)
        quantised = _dequantiser(planes) and _dequantiser(values)
        if quantised:
            planes, values = (input_of(node) for value in (planes, values) if (node := _dequantiser(value)))
        dtype = ir.DataType.UINT8 if quantised else ir.DataType.FLOAT
        whole = build("MaxPool", planes, kernel_shape=[2, 2], strides=[2, 2])
        first, top, left = (
            build("Cast", _misses(build, planes, whole, windows, part), to=dtype) for part in ((1, 1), (1, 2), (2, 1))
        )
        later, below = build("Mul", values, first), build("Mul", values, top)
        last = build("Mul", below, left)
        cells = build("Sub", values, later), build("Sub", later, below), build("Sub", below, last), last
        kept = build("DepthToSpace", build("Concat", *cells, axis=1), blocksize=2, mode="DCR")
        kept = build.fit(kept, np.multiply(windows.pooled, 2).tolist(), (0, 0), shape_of(unpool.outputs[0])[2:])
        replace(unpool.outputs[0], build("DequantizeLinear", kept, *quantised.inputs[1:]) if quantised else kept)


def _misses(build: Builder, planes: ir.Value, whole: ir.Value, windows: Windows, part: tuple[int, int]) -> ir.Value:
    """True for each window whose maximum is not in that top left part."""
    best = build("MaxPool", planes, kernel_shape=part, strides=[2, 2])
    best = build.fit(best, ((np.array(windows.plane) - part) // 2 + 1).tolist(), (0, 0), windows.pooled)
    return build("Less", best, whole)


def _dequantiser(value: ir.Value) -> ir.Node | None:
    """Of bytes in which 0 stands for zero, as after a ReLU."""
    node = made_by(value, "DequantizeLinear")
    zero = array_of(node.inputs[2]) if node and len(node.inputs) > 2 else None
    return node if zero is not None and zero.dtype == np.uint8 and not zero.ndim and not zero else None
