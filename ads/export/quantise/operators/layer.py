"""What the quantiser needs to know of an operator that multiplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import array_of, input_of, name_of, shape_of


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    node: ir.Node

    is_convolution: ClassVar[bool] = False
    """If not, it is counted as a matrix product."""

    @classmethod
    @abstractmethod
    def matches(cls, node: ir.Node) -> bool: ...

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    @abstractmethod
    def multiplications(self) -> int: ...

    @property
    def can_be_integer(self) -> bool:
        return True

    @property
    def inputs(self) -> list[ir.Value]:
        """The activations that it multiplies."""
        return [input_of(self.node)]

    @property
    def integer_output(self) -> ir.Value | None:
        """The result that must be quantised too, if a runtime has no kernel from integers to floats."""
        return None


class WeightedLayer(Layer):
    """A layer whose second input is its weights. Where it can be integer, those and its bias are constants."""

    channel_axis: ClassVar[int]
    """Of its input and its output."""

    @property
    @abstractmethod
    def weight_axis(self) -> int:
        """The axis of the stored weights along which the output channels lie."""

    @abstractmethod
    def patches(self, tensor: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Sample what the weights are multiplied with, as groups x patches x taps, in the order of the weights."""

    @property
    def input(self) -> ir.Value:
        return input_of(self.node)

    @property
    def groups(self) -> int:
        return 1

    @property
    def can_be_integer(self) -> bool:
        constants = [value for value in self.node.inputs[1:] if value is not None]
        return self.input.dtype == ir.DataType.FLOAT and all(array_of(value) is not None for value in constants)

    @property
    def weights(self) -> NDArray[Any]:
        """As output channels x input channels of a group x taps."""
        stored = array_of(self.node.inputs[1])
        assert stored is not None
        by_output = np.moveaxis(stored, self.weight_axis, 0)
        return by_output.reshape(*by_output.shape[:2], -1)

    def as_stored(self, weights: NDArray[Any]) -> NDArray[Any]:
        """Lay out an array of the shape of `weights` as the node takes it."""
        shape = list(shape_of(self.node.inputs[1]))
        outputs = shape.pop(self.weight_axis)
        return np.ascontiguousarray(np.moveaxis(weights.reshape(outputs, *shape), 0, self.weight_axis))

    @property
    def stored_bias(self) -> ir.Value | None:
        return self.node.inputs[2] if len(self.node.inputs) > 2 else None

    @property
    def bias(self) -> NDArray[Any]:
        bias = array_of(self.stored_bias)
        return np.zeros(len(self.weights), np.float32) if bias is None else bias
