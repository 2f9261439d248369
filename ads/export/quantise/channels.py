"""Rescales the channels of a graph without changing its function.

A layer's output channel can be divided by any positive number, if all that reads it multiplies by that number again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, constant_of, input_of, tidy

Ids = NDArray[np.integer[Any]]
"""For each value of a tensor, the number of its scale. It has the tensor's rank, and broadcasts to its shape."""

FIXED = 0
"""The number of the scale that stays 1."""


@dataclass(frozen=True)
class Absorber:
    """A constant input of a node, which is multiplied by some scales and divided by others."""

    node: str
    place: int
    times: Ids
    over: Ids


@dataclass(frozen=True)
class Channels:
    count: int
    """The number of scales."""
    ids: dict[str, Ids]
    """By the tensor's name."""
    absorbers: Sequence[Absorber]

    def rescale(self, network: ir.Model, scales: NDArray[np.float64]) -> ir.Model:
        """Return a copy with the same outputs, in which each tensor is divided by `scales[ids]`."""
        model = network.clone()
        nodes = {node.name: node for node in model.graph}
        for absorber in self.absorbers:
            factors = scales[absorber.times] / scales[absorber.over]
            if (factors != 1).any():
                node = nodes[absorber.node]
                set_constant(node, absorber.place, (constant_of(node, absorber.place) * factors).astype(np.float32))
        tidy(model)
        return model


def set_constant(node: ir.Node, place: int, array: NDArray[Any]) -> None:
    """Keep the constant's name where no other node shares it, since a layer is known by its weights."""
    value = input_of(node, place)
    if value.is_initializer() and len(value.uses()) == 1:
        value.const_value = ir.tensor(array, name=value.name)
        value.shape = ir.Shape(array.shape)
    else:
        assert node.graph is not None
        node.replace_input_with(place, Builder(node.graph).constant(array))
