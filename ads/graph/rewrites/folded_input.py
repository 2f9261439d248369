"""Folds the channel order and the division by the std into the weights of the first convolutions.

The mean stays a subtraction. In a bias it would also be taken off the zeros that pad the frame, which is not the same.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, input_of, made_by, shape_of
from ads.graph.taps import REWRITTEN


def forms(graph: ir.Graph) -> list[str]:
    return ["channel order and scale folded into the first convolution"] if _find(graph) else []


def apply(graph: ir.Graph, form: str) -> None:
    found = _find(graph)
    assert found is not None
    build, (divide, layers) = Builder(graph), found
    subtract = input_of(divide).producer()
    assert subtract is not None
    pixels, mean, std = input_of(subtract), array_of(subtract.inputs[1]), array_of(divide.inputs[1])
    assert mean is not None and std is not None
    order = [0, 1, 2]
    if gather := made_by(pixels, "Gather"):
        pixels, order = input_of(gather), np.argsort(np.asarray(array_of(gather.inputs[1]))).tolist()
    divide.outputs[0].replace_all_uses_with(centred := _centred(build, pixels, mean[:, order]))
    centred.type, centred.shape = divide.outputs[0].type, divide.outputs[0].shape
    for layer in layers:
        folded = build.constant((np.asarray(array_of(layer.inputs[1])) / std)[:, order])
        folded.shape = ir.Shape(shape_of(layer.inputs[1]))
        layer.replace_input_with(1, folded)
        layer.name = f"{REWRITTEN}{layer.name}"


def _centred(build: Builder, pixels: ir.Value, mean: NDArray[np.float32]) -> ir.Value:
    """Before the transpose if it can, which a runtime that keeps the channels last then leaves out."""
    if (transpose := made_by(pixels, "Transpose")) is None:
        return build("Sub", pixels, mean)
    shape = shape_of(frame := input_of(transpose))
    rows = build("Sub", build("Reshape", frame, [shape[1], -1]), np.tile(mean.ravel(), shape[2]))
    return build("Transpose", build("Reshape", rows, shape), perm=[0, 3, 1, 2])


def _find(graph: ir.Graph) -> tuple[ir.Node, list[ir.Node]] | None:
    """The division, and its readers, if they are all plain convolutions in float."""
    node = graph.inputs[0].consumers()[0]
    while node.op_type != "Div":
        node = node.successors()[0]
    readers = list(node.successors())
    if len(readers) == 1 and readers[0].op_type == "Pad" and len(readers[0].inputs) == 2:
        readers = list(readers[0].successors())
    are_plain = all(
        each.op_type == "Conv" and each.attributes.get_int("group", 1) == 1 and array_of(each.inputs[1]) is not None
        for each in readers
    )
    return (node, readers) if readers and are_plain else None
