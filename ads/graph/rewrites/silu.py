"""Recognises SiLU, which this opset writes as a Sigmoid and a Mul."""

import onnx_ir as ir

from ads.graph.builder import made_by


def silu_of(value: ir.Value) -> list[ir.Node]:
    """Return the Sigmoid and the Mul, if they alone read `value` and make its SiLU. Otherwise the list is empty."""
    readers = value.consumers()
    if len(readers) != 2 or value.is_graph_output():
        return []
    for product in readers:
        sigmoid = made_by(product.inputs[1], "Sigmoid") if product.op_type == "Mul" else None
        if sigmoid is not None and sigmoid in readers and product.inputs[0] is value:
            return [sigmoid, product]
    return []
