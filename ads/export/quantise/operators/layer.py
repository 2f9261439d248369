"""What the quantiser needs to know of an operator that multiplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.artifact.tensors import PRODUCT, REWRITTEN
from ads.export.quantise.operators.affine import after_relu
from ads.graph.builder import Builder, array_of, constant_of, input_of, name_of, producer_of, shape_of, typed


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    node: ir.Node

    @classmethod
    @abstractmethod
    def matches(cls, node: ir.Node) -> bool: ...

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def title(self) -> str:
        """The name that the user knows it by."""
        return self.name.removeprefix(PRODUCT).removeprefix(REWRITTEN)

    @property
    def is_convolution(self) -> bool:
        """If it is none in the source, it counts as a matrix product."""
        return False

    @property
    @abstractmethod
    def multiplications(self) -> int: ...

    @property
    @abstractmethod
    def can_be_integer(self) -> bool: ...

    @property
    def is_learnt(self) -> bool:
        """A fixed filter, such as an interpolation or the mean of a distribution, is not."""
        return True

    @property
    def inputs(self) -> list[ir.Value]:
        """The activations that it multiplies."""
        return [input_of(self.node)]

    def prepare(self, build: Builder) -> None:  # noqa: B027
        """Put in its place the same function, in the form that the runtimes have integer kernels for."""


class WeightedLayer(Layer):
    """A layer whose second input is its weights, and whose third is its bias, if it has one."""

    channel_axis: ClassVar[int]
    """Of its input and its output."""

    @property
    @abstractmethod
    def weight_axis(self) -> int:
        """The axis of the stored weights along which the output channels lie."""

    @property
    def input(self) -> ir.Value:
        return input_of(self.node)

    @property
    def output(self) -> ir.Value:
        return after_relu(self.node.outputs[0])

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1)

    @property
    def can_be_integer(self) -> bool:
        constants = [value for value in self.node.inputs[1:] if value is not None]
        return self.input.dtype == ir.DataType.FLOAT and all(array_of(value) is not None for value in constants)

    @property
    def is_learnt(self) -> bool:
        weights = array_of(self.node.inputs[1])
        return weights is None or bool(weights.min() < 0)

    @property
    def weights(self) -> NDArray[Any]:
        """As output channels x input channels of a group x taps."""
        by_output = np.moveaxis(constant_of(self.node, 1), self.weight_axis, 0)
        return by_output.reshape(*by_output.shape[:2], -1)

    @property
    def stored_bias(self) -> ir.Value | None:
        return self.node.inputs[2] if len(self.node.inputs) > 2 else None

    @property
    def bias(self) -> NDArray[Any]:
        bias = array_of(self.stored_bias)
        return np.zeros(len(self.weights), np.float32) if bias is None else bias


def convolution(
    build: Builder, name: str, planes: ir.Value, weights: NDArray[Any], bias: NDArray[Any], **attributes: Any
) -> ir.Value:
    """Add a Conv that is called `name`, as its weights are. The caller gives the result its shape."""
    stored = typed(build.constant(np.ascontiguousarray(weights)), ir.DataType.FLOAT, weights.shape)
    stored.name = f"{name}.weight"
    output = build("Conv", planes, stored, bias, **attributes)
    producer_of(output).name = name
    return output


def with_relu_of(build: Builder, end: ir.Value, planes: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Repeat on `planes` any ReLU that follows `end`, so that it fuses. Return both after that.

    The result takes the name of the tensor that it stands for, by which a calibrator knows its range.
    """
    if after_relu(end) is not end:
        relu = end.consumers()[0]
        end = relu.outputs[0]
        planes = typed(build(relu.op_type, planes, *relu.inputs[1:]), ir.DataType.FLOAT, shape_of(planes))
    planes.name = end.name
    end.name = None
    return end, planes
