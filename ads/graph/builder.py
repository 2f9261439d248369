"""Small tools for editing ONNX graphs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from ads.graph.marks import is_marked

OPSET = 18
IR_VERSION = 8


class Builder:
    """Adds nodes in a row after the node `after`, or else at the end of the graph, where `tidy` puts them in order."""

    def __init__(self, graph: ir.Graph, after: ir.Node | None = None) -> None:
        self.graph = graph
        self._last = after

    def add(self, node: ir.Node) -> ir.Node:
        if self._last is None:
            self.graph.append(node)
        else:
            self.graph.insert_after(self._last, node)
            self._last = node
        return node

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """Add a node and return its output. An input that is no `ir.Value` becomes a constant; integers are int64."""
        values = [item if item is None or isinstance(item, ir.Value) else self.constant(item) for item in inputs]
        return self.add(ir.node(op_type, values, attributes)).outputs[0]

    def constant(self, array: Any) -> ir.Value:
        """Add a constant. It is a node until `tidy` lifts it, since an initialiser would need a unique name now."""
        return self("Constant", value=ir.tensor(np.asarray(array)))

    def fit(self, value: ir.Value, shape: Sequence[int], origin: Sequence[int], size: Sequence[int]) -> ir.Value:
        """Return the `size` rows and columns from `origin` of planes of `shape`, with zeros beyond their edge."""
        ends = [start + length for start, length in zip(origin, size, strict=True)]
        if any(origin) or any(end < have for end, have in zip(ends, shape, strict=True)):
            value = self("Slice", value, list(origin), ends, [-2, -1])
        missing = [max(end - have, 0) for end, have in zip(ends, shape, strict=True)]
        return self("Pad", value, [0] * 6 + missing) if any(missing) else value


def typed(value: ir.Value, dtype: ir.DataType, shape: Sequence[int]) -> ir.Value:
    """Record a new value's type and shape, which a graph's output must have."""
    value.dtype = dtype
    value.shape = ir.Shape(shape)
    return value


def finite_flag(build: Builder, scores: ir.Value, axis: int, rank: int) -> ir.Value:
    """Return one bool, which is false if the scores hold NaN or infinity. An argmax would hide those.

    A sum keeps both, and neither is less than the largest float. The sums run along `axis` only, since that of a whole
    frame would overflow on a device that computes in FP16.
    """
    sums = build("ReduceSum", scores, [axis], keepdims=0)
    sound = build("Cast", build("Less", build("Abs", sums), np.finfo(np.float32).max), to=ir.DataType.FLOAT)
    worst = build("ReduceMin", sound, list(range(1, rank - 1)), keepdims=0)
    return typed(build("Greater", worst, np.float32(0)), ir.DataType.BOOL, [1])


def set_outputs(graph: ir.Graph, outputs: Mapping[str, ir.Value]) -> None:
    graph.outputs.clear()
    for name, value in outputs.items():
        value.name = name
        graph.outputs.append(value)


def serialise(model: ir.Model) -> bytes:
    return ir.to_proto(model).SerializeToString()


def shape_of(value: ir.Value | None) -> tuple[int, ...]:
    assert value is not None and value.shape is not None
    return value.shape.numpy()


def name_of(item: ir.Value | ir.Node) -> str:
    assert item.name is not None, "`tidy` names everything."
    return item.name


def array_of(value: ir.Value | None) -> NDArray[Any] | None:
    """Return the contents of a constant, or None for anything else."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant_of(node: ir.Node, index: int) -> NDArray[Any]:
    """Return the contents of an input that is known to be a constant."""
    array = array_of(node.inputs[index])
    assert array is not None
    return array


def has_static_shape(value: ir.Value) -> bool:
    return value.shape is not None and value.shape.is_static()


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def input_of(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def inputs_of(node: ir.Node, count: int) -> list[Any]:
    """Return a node's first `count` inputs, with None for those that it leaves out."""
    return [*node.inputs, *[None] * count][:count]


def values_read_by(node: ir.Node) -> list[ir.Value]:
    """Return a node's inputs, and those of every node in its branches."""
    branches = [each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]
    readers = [node, *(inner for branch in branches for inner in branch.all_nodes())]
    return [value for reader in readers for value in reader.inputs if value is not None]


def producer_of(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None
    return node


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """Return the node that makes `value`, if it is one of `op_types`."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def upstream_of(graph: ir.Graph, is_chosen: Callable[[ir.Node], bool]) -> set[ir.Node]:
    """Return the nodes whose outputs reach a chosen one."""
    found: set[ir.Node] = set()
    for node in reversed(graph):
        if node in found or is_chosen(node):
            found.update(node.predecessors())
    return found


def replace(old: ir.Value, new: ir.Value) -> None:
    new.type = old.type
    new.shape = old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    """Order the nodes, drop what is unused, and strip the exporter's stack traces with their local paths."""
    marks = {node: node.doc_string for node in model.graph if is_marked(node)}
    ir.passes.Sequential(
        common.TopologicalSortPass(),
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.RemoveUnusedOpsetsPass(),
        common.ClearMetadataAndDocStringPass(),
        common.NameFixPass(),
    )(model)
    for node, text in marks.items():
        node.doc_string = text
    graph = model.graph
    node_outputs = [output for node in graph for output in node.outputs]
    for value in (*graph.inputs, *graph.initializers.values(), *node_outputs):
        value.metadata_props.clear()
    model.ir_version = IR_VERSION
