"""Planes kept as a matrix with one row for each pixel, in whatever order their maker found cheapest.

A reader gathers the rows that it needs, so one copy does the work of padding, tiling and changing the layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, replace, shape_of

Places = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Rows:
    matrix: ir.Value
    """The pixel at y, x is in row `by_y[y] + by_x[x]`. Row `zeros` stands for all that is outside the plane."""
    zeros: int
    by_y: Places
    by_x: Places

    @classmethod
    def joined(cls, build: Builder, bands: Sequence[ir.Value], count: int, channels: int, *order: Places) -> "Rows":
        """Join matrices that have `count` rows in all, and add the row of zeros."""
        return cls(build("Concat", *bands, np.zeros((1, channels), np.float32), axis=0), count, *order)

    def gather(self, build: Builder, ys: Places, xs: Places) -> ir.Value:
        """Return the pixels at `ys` and `xs`, in the shape that those broadcast to, with the channels last.

        The runtime works the indices out when it loads the file, which thus holds nothing as large as a plane.
        """
        rows = build("Add", self._offsets(self.by_y, ys), self._offsets(self.by_x, xs))
        return build("Gather", self.matrix, build("Min", rows, np.int32(self.zeros)), axis=0)

    def _offsets(self, order: Places, places: Places) -> NDArray[np.int32]:
        is_inside = (places >= 0) & (places < len(order))
        return np.where(is_inside, order.take(places, mode="clip"), self.zeros).astype(np.int32)


class Layouts:
    """Knows which of a graph's planes also exist as rows, so that consecutive layers never change the layout."""

    def __init__(self, build: Builder) -> None:
        self.build = build
        self._rows: dict[ir.Value, Rows] = {}

    def rows_of(self, planes: ir.Value) -> Rows:
        if planes not in self._rows:
            _, channels, height, width = shape_of(planes)
            matrix = self.build("Reshape", self.build("Transpose", planes, perm=[0, 2, 3, 1]), [-1, channels])
            by_y = np.arange(height) * width
            by_x = np.arange(width)
            self._rows[planes] = Rows.joined(self.build, [matrix], height * width, channels, by_y, by_x)
        return self._rows[planes]

    def replace(self, planes: ir.Value, rows: Rows) -> None:
        """Compute `planes` from `rows`. `tidy` drops the way back to planes, unless some reader needs it."""
        height, width = shape_of(planes)[2:]
        pixels = rows.gather(self.build, np.arange(height)[None, :, None], np.arange(width))
        restored = self.build("Transpose", pixels, perm=[0, 3, 1, 2])
        replace(planes, restored)
        self._rows[restored] = rows
