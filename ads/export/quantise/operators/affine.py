"""Finds what follows a layer and can be taken into it: constant factors and offsets, and then a ReLU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import array_of, shape_of


@dataclass(frozen=True)
class Affine:
    """`end` is the layer's output times `factors` plus `offsets`, each of which has one number for each channel."""

    factors: NDArray[np.float64]
    offsets: NDArray[np.float64]
    end: ir.Value
    operators: tuple[str, ...]

    def applied(self, weights: NDArray[Any], bias: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The first axis of `weights` is that of the output channels."""
        scaled = weights * self.factors.reshape(-1, *[1] * (weights.ndim - 1))
        return scaled.astype(np.float32), (bias * self.factors + self.offsets).astype(np.float32)


def only_reader(value: ir.Value) -> ir.Node | None:
    return value.consumers()[0] if len(value.uses()) == 1 and not value.is_graph_output() else None


def after_relu(value: ir.Value) -> ir.Value:
    """Return the output of the ReLU that alone reads `value`, or else `value` itself.

    A ReLU costs nothing when the quantiser comes after it, and doubles the resolution.
    """
    reader = only_reader(value)
    return reader.outputs[0] if reader is not None and reader.op_type in ("Relu", "Clip") else value


def affine_after(output: ir.Value, axis: int) -> Affine:
    """Gather a bias, a frozen batch norm or a layer scale, which would otherwise run in float between quantisers."""
    channels = shape_of(output)[axis]
    found = Affine(np.ones(channels), np.zeros(channels), output, ())
    while node := only_reader(found.end):
        step = _step(node, found.end, axis)
        if step is None:
            break
        factors, offsets = step
        operators = (*found.operators, node.op_type)
        found = Affine(found.factors * factors, found.offsets * factors + offsets, node.outputs[0], operators)
    return found


def _step(node: ir.Node, value: ir.Value, axis: int) -> tuple[Any, Any] | None:
    """Return the factors and the offsets of a node that reads `value`, if it does nothing else."""
    constants = [array for array in map(array_of, node.inputs) if array is not None]
    if len(constants) != len(node.inputs) - 1 or node.outputs[0].shape != value.shape:
        return None
    rank = len(shape_of(value))
    if node.op_type == "BatchNormalization" and axis % rank == 1:
        scale, bias, mean, variance = (each.astype(np.float64) for each in constants)
        factors = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return factors, bias - mean * factors
    if node.op_type in ("Add", "Mul") or (node.op_type in ("Sub", "Div") and node.inputs[0] is value):
        constant = constants[0].astype(np.float64)
        lengths = [1] * (rank - constant.ndim) + list(constant.shape)
        if constant.size != lengths[axis]:
            return None
        numbers = constant.ravel()
        if node.op_type == "Div":
            return 1 / numbers, 0
        return {"Add": (1, numbers), "Sub": (1, -numbers), "Mul": (numbers, 0)}[node.op_type]
    return None
