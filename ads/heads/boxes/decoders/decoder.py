"""What each box decoder provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ads.heads.head import Array
from ads.spec.detector import Detector
from ads.spec.frame import Size

if TYPE_CHECKING:
    import onnx_ir as ir
    from torch import Tensor

    from ads.graph.builder import Builder


@dataclass(frozen=True)
class Decoder(ABC):
    """Its logits are 1 x places x `row_width`.

    Each form returns 1 x places x 4 corners, in the pixels that the network sees, and 1 x places x classes scores.
    """

    detector: Detector
    size: Size
    """That of the padded input."""
    classes: int

    @property
    @abstractmethod
    def row_width(self) -> int: ...

    @abstractmethod
    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]: ...

    @abstractmethod
    def in_torch(self, rows: "Tensor") -> tuple["Tensor", "Tensor"]: ...

    @abstractmethod
    def in_numpy(self, rows: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def shares(self, rows: Array) -> Array:
        """Return places x values from 0 to 1, which move when a box that matters does."""
