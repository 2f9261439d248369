"""Taps a graph: makes it return tensors from inside it."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from ads.artifact.tensors import REWRITTEN
from ads.graph.builder import Builder, input_of, serialise, typed
from ads.graph.layers import CONVOLUTIONS, layer_name
from ads.graph.rewrites.focus_stem import in_source_order
from ads.graph.rewrites.folded_input import unfolded_input

SAMPLED_CELLS = np.random.default_rng(0).integers(2**24, size=50_000)
"""Modulo its size, the cells of a flattened tensor that a sample keeps, so that memory does not grow with the frame.

They end at 2**24 because OpenVINO divides integers as floats.
"""
_PLUMBING = {"Cast", "Constant", "Identity", "Reshape", "QuantizeLinear", "DequantizeLinear"}


@dataclass(frozen=True)
class LayerSample:
    """Some of what entered and left one convolution."""

    name: str
    shapes: tuple[tuple[int, ...], ...]
    """Those of its input and its output."""
    input: NDArray[np.float32]
    outputs: list[NDArray[np.float32]]
    """Its own, then that of any batch norm on it, which another form of the network may have folded in."""
    before: tuple[str, ...] = ()
    """The operators between earlier convolutions and this one, where they are known."""

    def at_scales_of(self, other: "LayerSample") -> "LayerSample":
        """Return this sample with each channel as large as it is in `other`."""
        outputs = [_at_scales_of(each, other.outputs[-1], self.shapes[1]) for each in self.outputs]
        return replace(self, input=_at_scales_of(self.input, other.input, self.shapes[0]), outputs=outputs)


def _at_scales_of(
    ours: NDArray[np.float32], theirs: NDArray[np.float32], shape: tuple[int, ...]
) -> NDArray[np.float32]:
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return ours
    channels = SAMPLED_CELLS // math.prod(shape[2:]) % shape[1]
    our_sizes, their_sizes = (np.sqrt(np.bincount(channels, each.astype(np.float64) ** 2)) for each in (ours, theirs))
    return (ours * (their_sizes / our_sizes.clip(min=1e-30))[channels]).astype(np.float32)


def tap(graph: ir.Graph, value: ir.Value) -> str:
    """Add an output that copies `value`, and return its name."""
    output = Builder(graph)("Identity", value)
    output.name = f"tap/{len(graph.outputs)}"
    output.type = value.type
    output.shape = value.shape
    graph.outputs.append(output)
    return output.name


def sample_layers(
    content: bytes, outputs: Collection[str], run: Callable[[bytes], Mapping[str, Any]]
) -> list[LayerSample]:
    """Sample the convolutions that lead to `outputs`, or to any output if none is named.

    `run` takes the tapped graph, and returns its outputs for one frame.
    """
    model = ir.from_proto(onnx.ModelProto.FromString(content))
    ends = [value for value in model.graph.outputs if not outputs or value.name in outputs]
    needed = _producers(ends, stop_at=())
    layers = [node for node in model.graph if node in needed and node.op_type in CONVOLUTIONS]
    layers = [node for node in layers if not (node.name or "").startswith(REWRITTEN)]
    names = list(map(layer_name, layers))
    cells = Builder(model.graph).constant(SAMPLED_CELLS)
    taps = [[_tap_sample(model.graph, value, cells) for value in _watched(model.graph, node)] for node in layers]
    common.NameFixPass()(model)
    found = run(serialise(model))
    samples = []
    for name, node, pairs in zip(names, layers, taps, strict=True):
        shapes = tuple(tuple(found[shape].tolist()) for _, shape in pairs[:2])
        entering, *leaving = (found[sample] for sample, _ in pairs)
        before = {each.op_type for each in _producers([input_of(node)], stop_at=CONVOLUTIONS)}
        samples.append(LayerSample(name, shapes, entering, leaving, tuple(sorted(before - _PLUMBING))))
    return samples


def _watched(graph: ir.Graph, layer: ir.Node) -> list[ir.Value]:
    norms = [user for user in layer.outputs[0].consumers() if user.op_type == "BatchNormalization"]
    entering = in_source_order(Builder(graph), layer, unfolded_input(Builder(graph), layer))
    return [entering, layer.outputs[0], *(norm.outputs[0] for norm in norms)]


def _tap_sample(graph: ir.Graph, value: ir.Value, cells: ir.Value) -> tuple[str, str]:
    """Tap a sample and the shape, in operators that every opset from 7 has, and for shapes that may be dynamic."""
    build = Builder(graph)
    size = build("Size", value)
    places = build("Sub", cells, build("Mul", build("Div", cells, size), size))
    flat = build("Cast", build("Reshape", value, [-1]), to=ir.DataType.FLOAT)
    sample = typed(build("Gather", flat, places), ir.DataType.FLOAT, [len(SAMPLED_CELLS)])
    shape = build("Shape", value)
    shape.dtype = ir.DataType.INT64
    shape.shape = ir.Shape([None])
    return tap(graph, sample), tap(graph, shape)


def _producers(values: Iterable[ir.Value], stop_at: Collection[str]) -> set[ir.Node]:
    found: set[ir.Node] = set()
    waiting = [node for node in map(ir.Value.producer, values) if node is not None]
    while waiting:
        node = waiting.pop()
        if node.op_type not in stop_at and node not in found:
            found.add(node)
            waiting += node.predecessors()
    return found
