"""What a runtime really runs as integers, as read from the graph that it compiled."""

from collections.abc import Sequence
from dataclasses import dataclass

from ads.artifact.tensors import PRODUCT


@dataclass(frozen=True)
class IntegerKernel:
    nodes: Sequence[str]
    """Its names. Each starts with that of a node of the file: its layer, or one that was fused after that."""
    convolves: bool

    @property
    def is_convolution(self) -> bool:
        """A matrix product that export wrote as a convolution is none."""
        return self.convolves and not any(name.startswith(PRODUCT) for name in self.nodes)


@dataclass(frozen=True)
class Census:
    kernels: Sequence[IntegerKernel]

    @property
    def convolutions(self) -> int:
        return sum(kernel.is_convolution for kernel in self.kernels)

    @property
    def matrix_products(self) -> int:
        return len(self.kernels) - self.convolutions
