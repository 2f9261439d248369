"""All the choices that make one INT8 graph of a float one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ads.export.quantise.targets import Target

Range = tuple[float, float]
ScaleAndZero = tuple[np.float32, np.int8 | np.uint8]
"""A scale and a zero point."""


@dataclass(frozen=True, eq=False)
class Weights:
    integers: NDArray[np.int8]
    """As output channels x input channels of a group x taps."""
    scales: NDArray[np.float32]
    """One for each output channel."""

    @property
    def real(self) -> NDArray[np.float32]:
        return self.integers * self.scales.reshape(-1, 1, 1)


@dataclass(frozen=True, eq=False)
class Plan:
    target: Target
    ranges: Mapping[str, Range]
    """By the tensor's name."""
    weights: Mapping[str, Weights]
    """By the layer's name. A layer that is not here stays in float."""
    input_means: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """By the layer's name. If given, the bias makes up for the mean error of the rounded weights."""
    steps: tuple[str, ...] = ()
    """How the plan was arrived at, for the card."""
    attention: frozenset[str] = frozenset()
    """The names of the products of two activations that are integer."""
    unrounded: frozenset[str] = frozenset()
    """The names of the integer layers that get no quantiser for their output. ONNX Runtime runs those in float."""

    @property
    def integer_layers(self) -> list[str]:
        return [*self.weights, *sorted(self.attention)]

    def only(self, names: Collection[str]) -> "Plan":
        """Return this plan with all other layers in float."""
        weights = {name: each for name, each in self.weights.items() if name in names}
        return replace(self, weights=weights, attention=self.attention.intersection(names))


def scale_and_zero(limits: Range, symmetric: bool) -> ScaleAndZero:
    """Return the scale and zero point that cover `limits`. Zero is exact, since padding and unpooling write it."""
    low = min(limits[0], 0.0)
    high = max(limits[1], 1e-5)
    if symmetric:
        return np.float32(max(-low, high) / 127), np.int8(0)
    scale = (high - low) / 255
    return np.float32(scale), np.uint8(round(-low / scale))
