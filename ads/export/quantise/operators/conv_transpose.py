"""ConvTranspose."""

import math

import onnx_ir as ir

from ads.export.quantise.operators.layer import Layer
from ads.graph.builder import shape_of


class ConvTranspose(Layer):
    is_convolution = True

    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "ConvTranspose"

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.node.inputs[1])[1:]) * math.prod(shape_of(self.node.inputs[0]))

    @property
    def can_be_integer(self) -> bool:
        return False
