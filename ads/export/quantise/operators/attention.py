"""MatMul of two activations, as attention has twice."""

import math

import numpy as np
import onnx_ir as ir

from ads.export.quantise.operators.layer import Layer
from ads.export.quantise.plan import Range, ScaleAndZero, scale_and_zero
from ads.export.quantise.targets import Target
from ads.graph.builder import array_of, input_of, shape_of


class Attention(Layer):
    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "MatMul"

    @property
    def inputs(self) -> list[ir.Value]:
        return [input_of(self.node, 0), input_of(self.node, 1)]

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.node.outputs[0])) * shape_of(self.node.inputs[0])[-1]

    @property
    def is_learnt(self) -> bool:
        return all(array_of(value) is None for value in self.inputs)

    @property
    def can_be_integer(self) -> bool:
        return self.is_learnt and all(
            each.dtype == ir.DataType.FLOAT and len(shape_of(each)) > 1 for each in self.inputs
        )

    @staticmethod
    def quantisers(left: Range, right: Range, target: Target) -> tuple[ScaleAndZero, ScaleAndZero]:
        """OpenVINO has a kernel only for sides with no offset. The right one gets the bits of weights."""
        right_scale = max(-right[0], right[1], 1e-5) / target.weight_limit
        return scale_and_zero(left, target.symmetric or left[0] < 0), (np.float32(right_scale), np.int8(0))
