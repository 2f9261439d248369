"""Gemm, which is a linear layer on a matrix."""

import onnx_ir as ir

from ads.export.quantise.operators.matrix_product import MatrixProduct
from ads.graph.builder import shape_of


class Gemm(MatrixProduct):
    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "Gemm"

    @property
    def weight_axis(self) -> int:
        return 0 if self.node.attributes.get_int("transB", 0) else 1

    @property
    def can_be_integer(self) -> bool:
        attributes = self.node.attributes
        is_plain = attributes.get_float("alpha", 1.0) == attributes.get_float("beta", 1.0) == 1
        if not is_plain or attributes.get_int("transA", 0) != 0 or not super().can_be_integer:
            return False
        return self.stored_bias is None or shape_of(self.stored_bias) == (len(self.weights),)
