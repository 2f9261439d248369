"""Lowers unpooling to a form without indices, wherever its pooling windows do not overlap.

OpenVINO scatters slowly, and TensorRT has no pooling indices. Instead, each cell of a window has a rank,
highest for the first. Pooling the ranks of the cells that equal the maximum gives the winner's rank, so
that on a tie the first wins, as in PyTorch. Unpooling spreads each value over its window, and keeps it
only in the cell of that rank.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, attributes_of, input_of, made_by, replace, shape_of
from ads.graph.rewrites.unpooling import find_unpools


@dataclass(frozen=True)
class Windows:
    """Where one MaxPool's windows lie. Each pair is rows, then columns."""

    pool: ir.Node
    plane: tuple[int, ...]
    pooled: tuple[int, ...]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    origin: tuple[int, ...]

    @classmethod
    def of(cls, pool: ir.Node) -> "Windows":
        def pair(name: str, default: int) -> tuple[int, ...]:
            return tuple(pool.attributes.get_ints(name, (default, default)))[:2]

        return cls(
            pool,
            plane=shape_of(pool.inputs[0])[2:],
            pooled=shape_of(pool.outputs[0])[2:],
            kernel=pair("kernel_shape", 1),
            strides=pair("strides", 1),
            dilations=pair("dilations", 1),
            origin=pair("pads", 0),
        )

    @property
    def overlap(self) -> bool:
        return bool(np.any((np.array(self.kernel) - 1) * self.dilations >= self.strides))

    @property
    def are_two_by_two(self) -> bool:
        whole_windows = self.pooled == tuple(side // 2 for side in self.plane) and not any(self.origin)
        return self.kernel == self.strides == (2, 2) and self.dilations == (1, 1) and whole_windows

    def spread(self, build: Builder, pooled: ir.Value) -> ir.Value:
        """Give each cell of the plane the value of its window."""
        scales = np.array([1, 1, *self.strides], np.float32)
        settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return build.fit(build("Resize", pooled, None, scales, **settings), self._covered, self.origin, self.plane)

    def ranks(self, build: Builder) -> ir.Value:
        """Return each cell's rank, or 0 outside every window. The runtime tiles it once, so the file stays small."""
        tile = np.zeros(self.strides, np.float32)
        cells = tile[:: self.dilations[0], :: self.dilations[1]][: self.kernel[0], : self.kernel[1]]
        cells[:] = np.arange(cells.size, 0, -1).reshape(cells.shape)
        tiled = build("Tile", tile[None, None], [1, 1, *self.pooled])
        return build.fit(tiled, self._covered, self.origin, self.plane)

    @property
    def _covered(self) -> list[int]:
        return np.multiply(self.pooled, self.strides).tolist()


def lower_to_index_free(model: ir.Model) -> None:
    build = Builder(model.graph)
    chosen_cells: dict[ir.Node, ir.Value] = {}
    for unpool in find_unpools(model.graph):
        pool = pool_behind(unpool)
        if pool is None:
            continue
        windows = Windows.of(pool)
        if windows.overlap:
            continue
        if pool not in chosen_cells:
            chosen_cells[pool] = _chosen_cells(build, windows)
        spread = windows.spread(build, input_of(unpool))
        replace(unpool.outputs[0], build("Mul", spread, chosen_cells[pool]))


def _chosen_cells(build: Builder, windows: Windows) -> ir.Value:
    pool = windows.pool
    ranks = windows.ranks(build)
    is_maximum = _one_where_equal(build, input_of(pool), windows.spread(build, pool.outputs[0]))
    winners = build("MaxPool", build("Mul", is_maximum, ranks), **attributes_of(pool))
    return _one_where_equal(build, windows.spread(build, winners), ranks)


def _one_where_equal(build: Builder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Return a mask of ones and zeros to multiply by. ONNX Runtime's `Where` takes five times as long."""
    return build("Cast", build("Equal", first, second), to=ir.DataType.FLOAT)


def pool_behind(unpool: ir.Node) -> ir.Node | None:
    """Return the MaxPool whose own indices `unpool` uses, on a tensor of the shape that it pooled."""
    indices = input_of(unpool, 1)
    subtracted = np.zeros(1, np.int64)
    if sub := made_by(indices, "Sub"):  # The exporter drops it when there is one plane.
        constant = array_of(sub.inputs[1])
        if constant is None:
            return None
        indices = input_of(sub)
        subtracted = constant
    pool = made_by(indices, "MaxPool")
    if pool is None or shape_of(pool.inputs[0]) != shape_of(unpool.outputs[0]):
        return None
    batch, channels, height, width = shape_of(pool.inputs[0])
    plane_starts = np.arange(batch * channels) * height * width
    return pool if np.array_equal(subtracted.ravel(), plane_starts) else None
