"""Folds the channel order and the division by the std into the weights of the first convolutions.

The mean stays a subtraction. In a bias it would also be taken off the zeros that pad the frame, which is not the same.
Before a quantiser the division stays too, so that every integer is what it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, constant_of, input_of, made_by, producer_of, replace, shape_of
from ads.graph.layers import stored_weights
from ads.graph.marks import mark, read_mark

_IN_FLOAT = "channel order and scale folded into the first convolution"
_IN_INTEGERS = "channel order folded into the first convolution"
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
_MARK = "folded_input"


@dataclass(frozen=True)
class _Folded:
    """The mark on a convolution. The network's own input is its channels in this order, divided by this std."""

    order: list[int]
    std: list[float]


def default_form(graph: ir.Graph) -> str | None:
    form = next(iter(forms(graph)), None)
    if form == _IN_FLOAT and any(map(_decides_by_comparing, graph)):
        return None  # Other rounding could move a pool's winner. The tuner checks whether it does.
    if form == _IN_INTEGERS and any(node.op_type == "Resize" for node in _steps_to_division(graph)):
        return None  # ONNX Runtime would normalise with the 3 channels last, which is very slow.
    return form


def forms(graph: ir.Graph) -> list[str]:
    if any(read_mark(node, _MARK, _Folded) for node in graph):
        return []
    nodes = _up_to_layers(_steps_to_division(graph)[-1])
    if not all(_is_plain_convolution(node) or _treats_channels_alike(node) for node in nodes):
        return []
    if all(node.op_type != "Conv" for node in nodes):
        return []
    is_quantised = any(node.op_type in _QUANTISERS for node in nodes)
    if is_quantised:
        return [_IN_INTEGERS]
    has_float_weights = all(input_of(node, 1).is_initializer() for node in nodes if node.op_type == "Conv")
    return [_IN_FLOAT] if has_float_weights else []


def apply(graph: ir.Graph, form: str) -> None:
    divide = _steps_to_division(graph)[-1]
    layers = [node for node in _up_to_layers(divide) if node.op_type == "Conv"]
    subtract = producer_of(input_of(divide))
    pixels = input_of(subtract)
    mean = constant_of(subtract, 1)
    std = constant_of(divide, 1)
    order = [0, 1, 2]
    gather = made_by(pixels, "Gather")
    if gather is not None:
        pixels = input_of(gather)
        order = constant_of(gather, 1).tolist()
    as_in_frame = np.argsort(order)
    folded_std = std if form == _IN_FLOAT else np.ones_like(std)
    remaining_std = std / folded_std
    normalised = _normalised(Builder(graph), pixels, mean[:, as_in_frame], remaining_std[:, as_in_frame])
    replace(divide.outputs[0], normalised)
    for layer in layers:
        stored = stored_weights(layer)
        assert stored is not None and stored.const_value is not None
        weights = stored.const_value.numpy()
        if form == _IN_FLOAT:
            weights = weights / folded_std
        stored.const_value = ir.tensor(np.ascontiguousarray(weights[:, as_in_frame]), name=stored.name)
        mark(layer, _MARK, _Folded(order, folded_std.ravel().tolist()))


def unfolded_input(build: Builder, layer: ir.Node) -> ir.Value:
    """Return what a convolution gets in the network that the graph was made from."""
    folded = read_mark(layer, _MARK, _Folded)
    if folded is None:
        return input_of(layer)
    std = np.array(folded.std, np.float32).reshape(1, 3, 1, 1)
    return build("Div", build("Gather", input_of(layer), folded.order, axis=1), std)


def _normalised(build: Builder, pixels: ir.Value, mean: NDArray[np.float32], std: NDArray[np.float32]) -> ir.Value:
    """Work on whole rows before the transpose if possible. A runtime that keeps the channels last then skips that."""
    steps: list[tuple[str, NDArray[np.float32]]] = []
    if mean.any():
        steps.append(("Sub", mean))
    if (std != 1).any():
        steps.append(("Div", std))
    transpose = made_by(pixels, "Transpose")
    if transpose is None or not steps:
        return _computed(build, pixels, steps)
    shape = shape_of(build.graph.inputs[0])
    rows = build("Reshape", input_of(transpose), [shape[1], -1])
    rows = _computed(build, rows, [(op_type, np.tile(operand.ravel(), shape[2])) for op_type, operand in steps])
    return build("Transpose", build("Reshape", rows, shape), perm=[0, 3, 1, 2])


def _computed(build: Builder, value: ir.Value, steps: Sequence[tuple[str, NDArray[np.float32]]]) -> ir.Value:
    for op_type, operand in steps:
        value = build(op_type, value, operand)
    return value


def _steps_to_division(graph: ir.Graph) -> list[ir.Node]:
    """List the nodes from the frame up to the one that divides it by the std."""
    nodes = [graph.inputs[0].consumers()[0]]
    while nodes[-1].op_type != "Div":
        nodes.append(nodes[-1].successors()[0])
    return nodes


def _up_to_layers(node: ir.Node) -> list[ir.Node]:
    """Return the nodes that read a node's output, and those behind any of them that treats the channels alike."""
    found = []
    for reader in node.successors():
        found.append(reader)
        if _treats_channels_alike(reader):
            found += _up_to_layers(reader)
    return found


def _treats_channels_alike(node: ir.Node) -> bool:
    """Tell whether a node pads with zeros, quantises with one scale, or is the Max that hides a float layer."""
    operand = array_of(node.inputs[1]) if len(node.inputs) > 1 else None
    if operand is None or node.outputs[0].is_graph_output():
        return False
    if node.op_type == "Pad":
        return len(node.inputs) == 2 and not operand.reshape(2, -1)[:, :2].any()
    if node.op_type == "Max":
        return len(node.inputs) == 2 and np.array_equal(operand, np.finfo(np.float32).min)
    return node.op_type in _QUANTISERS and operand.size == 1


def _is_plain_convolution(node: ir.Node) -> bool:
    return node.op_type == "Conv" and node.attributes.get_int("group", 1) == 1 and stored_weights(node) is not None


def _decides_by_comparing(node: ir.Node) -> bool:
    """An unpool compares a tensor with its own maxima."""
    return node.op_type in ("Equal", "Less") and any(made_by(value, "MaxPool") for value in node.inputs)
