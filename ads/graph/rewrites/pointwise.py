"""What the rewrites of 1x1 convolutions share."""

import numpy as np
import onnx_ir as ir

from ads.artifact.tensors import REWRITTEN
from ads.graph.builder import Builder, array_of, constant_of, has_static_shape, inputs_of, producer_of, typed


def is_pointwise(node: ir.Node) -> bool:
    """Tell whether a node is a 1x1 convolution in FP32 that keeps the size of its planes."""
    if node.op_type != "Conv" or not has_static_shape(node.outputs[0]):
        return False
    _, weights, bias = inputs_of(node, 3)
    array = array_of(weights)
    return (
        array is not None
        and array.shape[2:] == (1, 1)
        and array.dtype == np.float32
        and (bias is None or array_of(bias) is not None)
        and node.attributes.get_int("group", 1) == 1
        and set(node.attributes.get_ints("strides", (1,))) == {1}
        and not any(node.attributes.get_ints("pads", ()))
    )


def is_read_only_by(value: ir.Value, *readers: ir.Node) -> bool:
    return not value.is_graph_output() and set(value.consumers()) == set(readers)


def part_of(
    build: Builder, layer: ir.Node, source: ir.Value, inputs: slice, outputs: slice, with_bias: bool
) -> ir.Value:
    """Apply the weights between some of a layer's input channels and some of its output channels to `source`."""
    arrays = [constant_of(layer, 1)[outputs, inputs]]
    if with_bias and inputs_of(layer, 3)[2] is not None:
        arrays.append(constant_of(layer, 2)[outputs])
    constants = [typed(build.constant(array.copy()), ir.DataType.FLOAT, array.shape) for array in arrays]
    result = build("Conv", source, *constants)
    producer_of(result).name = f"{REWRITTEN}{layer.name}"
    return result
