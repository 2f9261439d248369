"""Folds the channel order and the division by the std into the weights of the first convolutions.

The mean stays a subtraction. In a bias it would also be taken off the zeros that pad the frame, which is not the same.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.artifact.tensors import REWRITTEN
from ads.graph.builder import Builder, array_of, constant_of, input_of, made_by, producer_of, replace, shape_of


def forms(graph: ir.Graph) -> list[str]:
    layers = _readers(_division(graph))
    can_fold = layers and all(_is_plain_convolution(layer) for layer in layers)
    return ["channel order and scale folded into the first convolution"] if can_fold else []


def apply(graph: ir.Graph, form: str) -> None:
    build = Builder(graph)
    divide = _division(graph)
    layers = _readers(divide)
    subtract = producer_of(input_of(divide))
    pixels = input_of(subtract)
    mean = constant_of(subtract, 1)
    std = constant_of(divide, 1)
    order = [0, 1, 2]
    if gather := made_by(pixels, "Gather"):
        pixels = input_of(gather)
        order = np.argsort(constant_of(gather, 1)).tolist()
    replace(divide.outputs[0], _centred(build, pixels, mean[:, order]))
    for layer in layers:
        folded = build.constant((constant_of(layer, 1) / std)[:, order])
        folded.shape = ir.Shape(shape_of(layer.inputs[1]))
        layer.replace_input_with(1, folded)
        layer.name = f"{REWRITTEN}{layer.name}"


def _centred(build: Builder, pixels: ir.Value, mean: NDArray[np.float32]) -> ir.Value:
    """Subtract the mean, before the transpose if possible. A runtime that keeps the channels last then skips that."""
    transpose = made_by(pixels, "Transpose")
    if transpose is None:
        return build("Sub", pixels, mean)
    frame = input_of(transpose)
    shape = shape_of(frame)
    rows = build("Sub", build("Reshape", frame, [shape[1], -1]), np.tile(mean.ravel(), shape[2]))
    return build("Transpose", build("Reshape", rows, shape), perm=[0, 3, 1, 2])


def _division(graph: ir.Graph) -> ir.Node:
    """Return the node that divides the frame by the std."""
    node = graph.inputs[0].consumers()[0]
    while node.op_type != "Div":
        node = node.successors()[0]
    return node


def _readers(divide: ir.Node) -> list[ir.Node]:
    """Return the nodes that read the normalised frame, looking past any padding with zeros."""
    readers = list(divide.successors())
    if len(readers) == 1 and readers[0].op_type == "Pad" and len(readers[0].inputs) == 2:
        return list(readers[0].successors())
    return readers


def _is_plain_convolution(node: ir.Node) -> bool:
    return node.op_type == "Conv" and node.attributes.get_int("group", 1) == 1 and array_of(node.inputs[1]) is not None
