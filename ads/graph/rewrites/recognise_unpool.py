"""Finds unpooling in a third party's graph, as MaxUnpool or as a scatter, and makes it our operator.

Exporters wrap the indices in all sorts of arithmetic. Rather than match each sort, the arithmetic is run on made-up
indices: it is unpooling if every value lands in the cell that its pool named, among zeros.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from ads.graph.builder import OPSET, Builder, array_of, input_of, made_by, name_of, replace, shape_of, tidy
from ads.graph.rewrites.unpooling import DOMAIN, UNPOOL

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


class _NotUnpoolingError(Exception):
    pass


def recognise_unpooling(model: ir.Model) -> None:
    build = Builder(model.graph)
    for node in [node for node in model.graph if node.op_type in ("MaxUnpool", "ScatterND", "ScatterElements")]:
        try:
            pool, values, result = _as_unpooling(node)
        except _NotUnpoolingError:
            continue
        indices = build("Sub", pool.outputs[1], _plane_starts(pool))
        indices.dtype = ir.DataType.INT64
        indices.shape = values.shape
        unpool = ir.node(UNPOOL, [values, indices], {"output_size": shape_of(result)[2:]}, domain=DOMAIN)
        model.graph.append(unpool)
        model.opset_imports[DOMAIN] = 1
        replace(result, unpool.outputs[0])
    tidy(model)


def _as_unpooling(node: ir.Node) -> tuple[ir.Node, ir.Value, ir.Value]:
    """Return the pool, the values that are unpooled and the result, or raise `_NotUnpoolingError`."""
    indices = _Indices()
    targets = indices.evaluate(input_of(node, 1))
    pool = indices.pool
    if pool is None or node.attributes.get_string("reduction", "none") != "none":
        raise _NotUnpoolingError
    if node.op_type == "MaxUnpool":
        updates = input_of(node)
    else:
        updates = input_of(node, 2)
        targets = _flat_targets(node, targets)
    values = _first_with_shape(_reshaped_from(updates), shape_of(pool.outputs[1]))
    result = _first_with_shape(_reshaped_to(node.outputs[0]), shape_of(pool.inputs[0]))
    if values is None or result is None or not np.array_equal(targets.ravel(), indices.made_up.ravel()):
        raise _NotUnpoolingError
    return pool, values, result


def _flat_targets(scatter: ir.Node, targets: NDArray[Any]) -> NDArray[Any]:
    """Return the cells that a scatter into zeros writes, as indices into its flattened output."""
    shape = shape_of(scatter.inputs[0])
    if _Indices().evaluate(input_of(scatter)).any():
        raise _NotUnpoolingError
    if scatter.op_type == "ScatterElements" and scatter.attributes.get_int("axis", 0) in (-1, len(shape) - 1):
        row_starts = shape[-1] * np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1)
        return targets + row_starts
    if len(shape) != 1:
        raise _NotUnpoolingError
    return targets


def _first_with_shape(values: Iterable[ir.Value], shape: tuple[int, ...]) -> ir.Value | None:
    return next((value for value in values if shape_of(value) == shape), None)


class _Indices:
    """Computes what follows from constants and from the indices of one MaxPool."""

    pool: ir.Node | None = None
    made_up: NDArray[np.int64]

    def evaluate(self, value: ir.Value) -> NDArray[Any]:
        constant = array_of(value)
        if constant is not None:
            return constant
        node = value.producer()
        if node is None or node.domain or (node.op_type == "MaxPool" and value.index() == 0):
            raise _NotUnpoolingError
        if node.op_type == "MaxPool":
            return self._of_pool(node)
        if node.op_type in ("Conv", "ConvTranspose"):  # That would lead through the whole network.
            raise _NotUnpoolingError
        evaluator: Any = ReferenceEvaluator(ir.to_proto(node), opsets={"": OPSET})
        inputs = {name_of(each): self.evaluate(each) for each in node.inputs if each is not None}
        return np.asarray(evaluator.run([name_of(value)], inputs)[0])

    def _of_pool(self, node: ir.Node) -> NDArray[np.int64]:
        shape = shape_of(node.inputs[0])
        if len(shape) != 4 or node.attributes.get_int("storage_order", 0) != 0:
            raise _NotUnpoolingError
        if set(node.attributes.get_ints("kernel_shape", ())) == {1} and shape_of(node.outputs[1]) == shape:
            return np.arange(math.prod(shape)).reshape(shape)  # Torch's way to find where each plane starts.
        if self.pool not in (None, node) or node.attributes.get_string("auto_pad", "NOTSET").startswith("SAME"):
            raise _NotUnpoolingError
        within = np.random.default_rng(0).integers(shape[2] * shape[3], size=shape_of(node.outputs[1]))
        self.pool = node
        self.made_up = _plane_starts(node) + within
        return self.made_up


def _plane_starts(pool: ir.Node) -> NDArray[np.int64]:
    batch, channels, height, width = shape_of(pool.inputs[0])
    return np.arange(batch * channels, dtype=np.int64).reshape(batch, channels, 1, 1) * height * width


def _reshaped_from(value: ir.Value) -> Iterator[ir.Value]:
    yield value
    if reshape := made_by(value, *_RESHAPES):
        yield from _reshaped_from(input_of(reshape))


def _reshaped_to(value: ir.Value) -> Iterator[ir.Value]:
    yield value
    for user in value.consumers():
        if user.op_type in _RESHAPES:
            yield from _reshaped_to(user.outputs[0])
