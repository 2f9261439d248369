"""The cells that a convolution reads, and their split into a column and a row."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ads.export.quantise.operators.conv import Conv
from ads.graph.builder import shape_of


@dataclass(frozen=True)
class Axis:
    """The window along the height or the width. The default is that of a 1x1."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def outputs(self, length: int) -> int:
        return (self.before + length + self.after - (self.taps - 1) * self.dilation - 1) // self.stride + 1

    def cells(self, outputs: Tensor) -> Tensor:
        """Return outputs x taps of indices along the padded axis."""
        return outputs[:, None] * self.stride + self.dilation * torch.arange(self.taps)


@dataclass(frozen=True)
class Window:
    down: Axis = Axis()
    across: Axis = Axis()

    @classmethod
    def of(cls, layer: Conv) -> "Window":
        settings = layer.node.attributes
        pads = settings.get_ints("pads", (0, 0, 0, 0))
        by_axis = zip(
            shape_of(layer.node.inputs[1])[2:],
            settings.get_ints("strides", (1, 1)),
            settings.get_ints("dilations", (1, 1)),
            pads[:2],
            pads[2:],
            strict=True,
        )
        return cls(*(Axis(*numbers) for numbers in by_axis))

    @property
    def taps(self) -> int:
        return self.down.taps * self.across.taps

    @property
    def can_split(self) -> bool:
        return self.down.taps > 1 and self.across.taps > 1

    def split(self, by_column: bool) -> tuple["Window", "Window"]:
        """Return two windows that make this one in turn: its column and its row, or else a 1x1 and itself."""
        return (Window(down=self.down), Window(across=self.across)) if by_column else (Window(), self)

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.down.outputs(height), self.across.outputs(width)

    def attributes(self) -> dict[str, Any]:
        """Return those of an ONNX Conv."""
        down = self.down
        across = self.across
        return {
            "kernel_shape": [down.taps, across.taps],
            "strides": [down.stride, across.stride],
            "dilations": [down.dilation, across.dilation],
            "pads": [down.before, across.before, down.after, across.after],
        }

    def patches(self, planes: Tensor, places: Tensor) -> Tensor:
        """Return what it reads for some places of its output, as places x rows x columns x channels."""
        cells = planes[0].permute(1, 2, 0)
        padding = (self.across.before, self.across.after, self.down.before, self.down.after)
        if any(padding):
            cells = functional.pad(cells, (0, 0, *padding))
        width = self.across.outputs(planes.shape[3])
        rows = self.down.cells(places // width)
        columns = self.across.cells(places % width)
        indices = rows[:, :, None] * cells.shape[1] + columns[:, None]
        return cells.flatten(0, 1).index_select(0, indices.flatten()).view(*indices.shape, -1)
