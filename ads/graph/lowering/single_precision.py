"""Makes a graph's floats of other widths FP32: its weights, its layers, its inputs and its outputs."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

_FLOAT = ir.DataType.FLOAT
_LIMIT = np.finfo(np.float32).max
_NAMING_A_TYPE = ("to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision", "stash_type")


def to_single_precision(model: ir.Model, types: Collection[ir.DataType]) -> None:
    for graph in model.graphs():
        for value in (*graph.inputs, *graph.initializers.values(), *(each for node in graph for each in node.outputs)):
            if value.const_value is not None and value.const_value.dtype in types:
                value.const_value = _as_single(value.const_value)
            if value.dtype in types:
                value.type = ir.TensorType(_FLOAT)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype in types:
                    node.attributes[name] = ir.AttrTensor(name, _as_single(attribute.value))
                elif name in _NAMING_A_TYPE and attribute.value in types:
                    node.attributes[name] = ir.AttrInt64(name, _FLOAT)


def _as_single(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    array = tensor.numpy()
    if tensor.dtype == ir.DataType.DOUBLE:  # The lowest number stands in attention masks, and must stay finite.
        array = np.where(np.isinf(array), array, array.clip(-_LIMIT, _LIMIT))
    return ir.tensor(array.astype(np.float32), name=tensor.name)
