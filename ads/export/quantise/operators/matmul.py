"""MatMul with a matrix of weights, as a linear layer has."""

import onnx_ir as ir

from ads.export.quantise.operators.matrix_product import MatrixProduct
from ads.graph.builder import array_of


class MatMul(MatrixProduct):
    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        weights = array_of(node.inputs[1]) if node.op_type == "MatMul" else None
        return weights is not None and weights.ndim == 2

    @property
    def weight_axis(self) -> int:
        return 1
