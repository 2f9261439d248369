"""A stand-in for OpenVINO in bf16, on any processor: ONNX Runtime, on a graph that rounds after every layer.

As in OpenVINO's CPU plug-in, what follows the last convolution, matrix product or resize stays in FP32, and quantised
layers stay in integers. It rounds more often than OpenVINO, which fuses a layer with the sums and activations after it.
"""

from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir

from ads.graph.builder import Builder, made_by, serialise, tidy, upstream_of
from ads.runtimes import Runtime
from ads.runtimes.onnxruntime import OnnxRuntime

WITH_WEIGHTS = ("Conv", "ConvTranspose", "MatMul", "Gemm")


def rounded(content):
    model = ir.from_proto(onnx.shape_inference.infer_shapes(onnx.load_from_string(content)))
    graph = model.graph
    heavy = {node for node in graph if node.op_type in (*WITH_WEIGHTS, "Resize")}
    body = heavy | upstream_of(graph, heavy.__contains__)
    for node in list(graph):
        if node in body and node.op_type in WITH_WEIGHTS:
            for index in (0, 1):
                if node.inputs[index].is_initializer():
                    node.replace_input_with(index, _round(graph, node.inputs[index]))
        for value in node.outputs:
            is_float = value.dtype == ir.DataType.FLOAT and node.op_type != "DequantizeLinear"
            if node in body and is_float and not _is_between_integers(node):
                uses = list(value.uses())
                result = _round(graph, value)
                for reader, index in uses:
                    reader.replace_input_with(index, result)
    tidy(model)
    return serialise(model)


def _round(graph, value):
    """Keep 8 significant bits (Veltkamp's split). A runtime may drop a pair of casts."""
    build = Builder(graph)
    scaled = build("Mul", value, np.float32(2**16 + 1))
    return build("Sub", scaled, build("Sub", scaled, value))


def _is_between_integers(node):
    while node.op_type in ("Relu", "Clip") and node.inputs[0].producer():
        node = node.inputs[0].producer()
    if not made_by(node.inputs[0], "DequantizeLinear"):
        return False
    readers = node.successors()
    while readers and all(reader.op_type in ("Relu", "Clip") for reader in readers):
        readers = [later for reader in readers for later in reader.successors()]
    return all(reader.op_type == "QuantizeLinear" for reader in readers)


class Rounded(OnnxRuntime):
    def __init__(self, file, settings):
        super().__init__(replace(file, content=rounded(file.content)), settings)

    def in_use(self):
        return replace(super().in_use(), precision="bf16")


ROUNDED = Runtime("rounded", f"{__name__}:Rounded", ("onnxruntime",), "", options=("precision",))
