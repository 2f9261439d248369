"""Makes a float network compute in FP16, between an FP32 input and an FP32 output."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, tidy

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def to_half_precision(model: ir.Model) -> None:
    graph, build = model.graph, Builder(model.graph)
    pixels, logits = graph.inputs[0], graph.outputs[0]
    nodes, users = list(graph), list(pixels.uses())
    for node in nodes:
        # ONNX has Resize's scales in FP32 whatever the data are.
        for place, value in enumerate(node.inputs[:1] if node.op_type == "Resize" else node.inputs):
            if (array := array_of(value)) is not None and array.dtype == np.float32:
                finite = np.where(np.isinf(array), array, array.clip(-65504, 65504))
                node.replace_input_with(place, build.constant(finite.astype(np.float16)))
        if node.op_type == "Cast" and node.attributes.get_int("to") == _FLOAT:
            node.attributes["to"] = ir.AttrInt64("to", _HALF)
        for output in node.outputs:
            if output.dtype == _FLOAT:
                output.type = ir.TensorType(_HALF)
    halved = build("Cast", pixels, to=_HALF)
    for node, place in users:
        node.replace_input_with(place, halved)
    graph.outputs[0] = widened = build("Cast", logits, to=_FLOAT)
    widened.type, widened.shape = ir.TensorType(_FLOAT), logits.shape
    tidy(model)
