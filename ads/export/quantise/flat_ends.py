"""Finds the values beyond which an activation no longer changes. Its input needs no integers out there."""

import math

import onnx_ir as ir

from ads.export.quantise.layers import RESHAPES
from ads.export.quantise.operators.affine import only_reader
from ads.export.quantise.plan import Range
from ads.graph.builder import array_of, input_of

_EVERYTHING = (-math.inf, math.inf)
_SIGMOID_END = 7.0  # There a sigmoid is within 0.001 of its limit.
_GELU_END = 3.5


def useful_range(value: ir.Value) -> Range:
    while (reader := only_reader(value)) and reader.op_type in RESHAPES:
        value = reader.outputs[0]
    readers = {node.op_type: node for node in value.consumers()}
    if len(readers) != len(value.uses()) or value.is_graph_output():
        return _EVERYTHING
    if readers.keys() == {"Sigmoid"}:
        return -_SIGMOID_END, _SIGMOID_END
    if readers.keys() == {"HardSwish"}:
        return -3.0, math.inf
    if readers.keys() == {"Sigmoid", "Mul"} and readers["Sigmoid"].outputs[0] in readers["Mul"].inputs:  # SiLU
        return -_SIGMOID_END, math.inf
    if readers.keys() == {"Div", "Mul"} and _starts_gelu(readers["Div"]):
        return -_GELU_END, math.inf
    return _EVERYTHING


def _starts_gelu(divide: ir.Node) -> bool:
    divisor = array_of(input_of(divide, 1))
    is_root_of_two = divisor is not None and divisor.size == 1 and abs(divisor.item() - math.sqrt(2)) < 1e-3
    return is_root_of_two and [node.op_type for node in divide.successors()] == ["Erf"]
