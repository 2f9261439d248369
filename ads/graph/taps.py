"""Runs a graph on one frame, and returns a sample of what enters and leaves each convolution."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ads.artifact.model_file import ModelFile
from ads.runtimes.adapter import Adapter

PLACES = np.random.default_rng(0).integers(2**24, size=50_000)
"""Modulo its size, the cells of a flattened tensor that are kept, so that memory does not grow with the frame.

They end at 2**24 because OpenVINO divides integers as floats.
"""

REWRITTEN = "rewritten/"
"""Starts the name of a convolution whose input or output is no longer that of the network's layer."""

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_PLUMBING = {"Cast", "Constant", "Identity", "Reshape", "QuantizeLinear", "DequantizeLinear"}


@dataclass(frozen=True)
class Tapped:
    name: str
    shapes: tuple[tuple[int, ...], ...]
    """Of its input and its output."""
    input: NDArray[np.float32]
    outputs: list[NDArray[np.float32]]
    """Its own, then that of any batch norm on it, which the other side may have folded in."""
    before: tuple[str, ...] = ()
    """The operators between earlier convolutions and this one, where they are known."""


def tap_graph(
    file: ModelFile, output: str | None, open_adapter: Callable[[ModelFile], Adapter], *feeds: Any
) -> list[Tapped]:
    """In the graph's order, of the convolutions that lead to `output`."""
    model = onnx.ModelProto.FromString(file.content)
    nodes = list(model.graph.node)
    makers = {name: node for node in nodes for name in node.output}
    norms = {node.input[0]: node.output[0] for node in nodes if node.op_type == "BatchNormalization"}
    needed = {id(node) for node in _upstream(output or model.graph.output[0].name, makers, stop_at=())}
    layers = [node for node in nodes if node.op_type in _CONVOLUTIONS and id(node) in needed]
    layers = [node for node in layers if not node.name.startswith(REWRITTEN)]
    watched = [[node.input[0], node.output[0], *filter(None, [norms.get(node.output[0])])] for node in layers]
    for name, array in (("tap//places", PLACES), ("tap//flat", np.array([-1]))):
        model.graph.node.append(
            onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
        )
    for name in dict.fromkeys(name for names in watched for name in names):
        _add_tap(model.graph, name)
    with closing(open_adapter(replace(file, content=model.SerializeToString()))) as adapter:
        found = adapter.run(*feeds)
    return [
        Tapped(
            node.name if file.card.quantisation else _weights_name(node, makers),
            tuple(tuple(found[f"shape/{name}"].tolist()) for name in names[:2]),
            found[f"tap/{names[0]}"],
            [found[f"tap/{name}"] for name in names[1:]],
            tuple(sorted({each.op_type for each in _upstream(names[0], makers, _CONVOLUTIONS)} - _PLUMBING)),
        )
        for node, names in zip(layers, watched, strict=True)
    ]


def _add_tap(graph: onnx.GraphProto, name: str) -> None:
    """In operators that every opset from 7 has, and for shapes that may be dynamic."""

    def add(op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        graph.node.append(onnx.helper.make_node(op_type, inputs, [output or f"tap/{len(graph.node)}/"], **attributes))
        return graph.node[-1].output[0]

    size = add("Size", name)
    places = add("Sub", "tap//places", add("Mul", add("Div", "tap//places", size), size))
    flat = add("Cast", add("Reshape", name, "tap//flat"), to=onnx.TensorProto.FLOAT)
    for output, kind in (
        (add("Gather", flat, places, output=f"tap/{name}"), onnx.TensorProto.FLOAT),
        (add("Shape", name, output=f"shape/{name}"), onnx.TensorProto.INT64),
    ):
        graph.output.append(onnx.helper.make_tensor_value_info(output, kind, [None]))


def _upstream(name: str, makers: dict[str, onnx.NodeProto], stop_at: tuple[str, ...]) -> list[onnx.NodeProto]:
    found, waiting = {}, [name]
    while waiting:
        node = makers.get(waiting.pop())
        if node is not None and node.op_type not in stop_at and id(node) not in found:
            found[id(node)] = node
            waiting += node.input
    return list(found.values())


def _weights_name(node: onnx.NodeProto, makers: dict[str, onnx.NodeProto]) -> str:
    return node.name if node.input[1] in makers and node.name else node.input[1].removesuffix(".weight")
