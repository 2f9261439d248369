"""What MatMul and Gemm have in common: with weights, both become a 1x1 convolution.

ONNX Runtime runs either form as fast. OpenVINO's integer kernel for a matrix product is, without VNNI, slower than its
float one, and that for a convolution is not.
"""

import math

import onnx_ir as ir

from ads.artifact.tensors import PRODUCT
from ads.export.quantise.operators.affine import affine_after
from ads.export.quantise.operators.layer import WeightedLayer, convolution, with_relu_of
from ads.graph.builder import Builder, input_of, made_by, replace, shape_of, typed

_FLOAT = ir.DataType.FLOAT
_TO_PLANES = [0, 3, 1, 2]
_TO_ROWS = [0, 2, 3, 1]


class MatrixProduct(WeightedLayer):
    channel_axis = -1

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.input)) * shape_of(self.node.outputs[0])[-1]

    @property
    def can_be_integer(self) -> bool:
        return super().can_be_integer and self.is_learnt

    def prepare(self, build: Builder) -> None:
        affine = affine_after(self.node.outputs[0], self.channel_axis)
        weights, bias = affine.applied(self.weights[..., None], self.bias)
        planes = _as_planes(build, self.input)
        rows = shape_of(planes)[3]
        output = convolution(build, PRODUCT + self.name, planes, weights, bias, kernel_shape=[1, 1])
        end, output = with_relu_of(build, affine.end, typed(output, _FLOAT, [1, len(bias), 1, rows]))
        as_rows = typed(build("Transpose", output, perm=_TO_ROWS), _FLOAT, [1, 1, rows, len(bias)])
        replace(end, build("Reshape", as_rows, list(shape_of(end))))


def _as_planes(build: Builder, value: ir.Value) -> ir.Value:
    """Lay the rows out as 1 x channels x 1 x rows. Products that read one tensor share this, and so its quantiser."""
    *leading, channels = shape_of(value)
    rows = (1, 1, math.prod(leading), channels)
    reshape = made_by(value, "Reshape")
    if reshape is not None and shape_of(reshape.inputs[0]) == rows:
        transpose = made_by(reshape.inputs[0], "Transpose")
        if transpose is not None and _permutes(transpose, _TO_ROWS):
            return input_of(transpose)
    for reader in value.consumers():
        if reader.op_type == "Reshape" and shape_of(reader.outputs[0]) == rows:
            for transpose in reader.successors():
                if transpose.op_type == "Transpose" and _permutes(transpose, _TO_PLANES):
                    return transpose.outputs[0]
    as_rows = typed(build("Reshape", value, list(rows)), _FLOAT, rows)
    return typed(build("Transpose", as_rows, perm=_TO_PLANES), _FLOAT, [rows[axis] for axis in _TO_PLANES])


def _permutes(transpose: ir.Node, order: list[int]) -> bool:
    return list(transpose.attributes.get_ints("perm", ())) == order
