"""Makes a float network compute in FP16, between an FP32 input and FP32 outputs."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, has_static_shape, shape_of, tidy, typed, upstream_of

_FLOAT = ir.DataType.FLOAT
_HALF = ir.DataType.FLOAT16
_MIN_HALF = float(np.finfo(np.float16).smallest_subnormal)
_MAX_HALF = 65504
_LAYERS = ("Conv", "ConvTranspose", "MatMul", "Gemm")
SUPPRESSION = "NonMaxSuppression"


def halved_nodes(graph: ir.Graph) -> set[ir.Node]:
    """Return all nodes, unless the model suppresses boxes. That takes FP32, and so does all that leads to no layer."""
    if all(node.op_type != SUPPRESSION for node in graph):
        return set(graph)
    layers = {node for node in graph if node.op_type in _LAYERS and has_static_shape(node.outputs[0])}
    return layers | upstream_of(graph, lambda node: node in layers)


def _halved(array: NDArray[np.float32]) -> NDArray[np.float16]:
    """A lone tiny number guards a logarithm or a division, so it must not become zero."""
    if array.size == 1 and 0 < abs(array.item()) < _MIN_HALF:
        array = np.copysign(np.float32(_MIN_HALF), array)
    return np.where(np.isinf(array), array, array.clip(-_MAX_HALF, _MAX_HALF)).astype(np.float16)


def to_half_precision(model: ir.Model) -> None:
    graph = model.graph
    build = Builder(graph)
    pixels = graph.inputs[0]
    chosen = halved_nodes(graph)
    users = [(node, place) for node, place in pixels.uses() if node in chosen]
    has_float_tail = len(chosen) < len(graph)
    for node in [node for node in graph if node in chosen]:
        # ONNX has Resize's scales in FP32 whatever the data are.
        inputs = node.inputs[:1] if node.op_type == "Resize" else node.inputs
        for place, value in enumerate(inputs):
            array = array_of(value)
            if array is not None and array.dtype == np.float32:
                node.replace_input_with(place, build.constant(_halved(array)))
        if node.op_type == "Cast" and node.attributes.get_int("to") == _FLOAT:
            node.attributes["to"] = ir.AttrInt64("to", _HALF)
        if node.op_type == "ConstantOfShape" and node.outputs[0].dtype == _FLOAT:
            fill = node.attributes.get_tensor("value", ir.tensor(np.zeros(1, np.float32)))
            node.attributes["value"] = ir.AttrTensor("value", ir.tensor(_halved(fill.numpy())))
        for output in node.outputs:
            if output.dtype == _FLOAT:
                output.type = ir.TensorType(_HALF)
                for user, place in output.uses():
                    if has_float_tail and user not in chosen:
                        user.replace_input_with(place, build("Cast", output, to=_FLOAT))
    halved = build("Cast", pixels, to=_HALF)
    for node, place in users:
        node.replace_input_with(place, halved)
    for place, logits in enumerate(list(graph.outputs)):
        graph.outputs[place] = typed(build("Cast", logits, to=_FLOAT), _FLOAT, shape_of(logits))
    tidy(model)
