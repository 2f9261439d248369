"""Translations of the torch operators that torch's exporter lacks, gets wrong, or writes in a slow form.

The exporter reads a parameter without an annotation as a tensor.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
import torch
from numpy.typing import NDArray
from onnx.defs import OpSchema
from onnxscript import opset18

from ads.graph.rewrites.unpooling import DOMAIN, UNPOOL

op: Any = opset18

_UNPOOL_OP = onnxscript.values.Op(
    onnxscript.values.Opset(DOMAIN, 1),
    UNPOOL,
    OpSchema(
        UNPOOL,
        DOMAIN,
        1,
        inputs=[OpSchema.FormalParameter("values", "T"), OpSchema.FormalParameter("indices", "I")],
        outputs=[OpSchema.FormalParameter("unpooled", "T")],
        type_constraints=[("T", ["tensor(float)"], ""), ("I", ["tensor(int64)"], "")],
        attributes=[OpSchema.Attribute("output_size", OpSchema.AttrType.INTS, "")],
    ),
)


def _max_pool(
    self,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    ceil_mode: bool = False,
):
    pooled, indices = op.MaxPool(
        self,
        kernel_shape=_pair(kernel_size),
        strides=_pair(stride or kernel_size),
        pads=_pair(padding) * 2,
        dilations=_pair(dilation),
        ceil_mode=int(ceil_mode),
    )
    # ONNX counts indices across the tensor, and torch within each plane.
    batch, channels, height, width = self.shape
    starts = np.arange(batch * channels, dtype=np.int64).reshape(batch, channels, 1, 1) * height * width
    return pooled, op.Sub(indices, _constant(starts))


def _max_unpool(self, indices, output_size: Sequence[int]):
    return _UNPOOL_OP(self, indices, output_size=list(output_size))


def _adaptive_max_pool(self, output_size: Sequence[int]):
    """Gather the cells of each bin from the flattened plane, and take their maximum."""
    *planes, height, width = self.shape
    rows, columns = map(_cells_of_bins, (height, width), _pair(output_size))
    cells = (rows[:, None, :, None] * width + columns[:, None]).reshape(len(rows), len(columns), -1)
    bins = op.Gather(op.Reshape(self, _constant([*planes, -1])), _constant(cells), axis=len(planes))
    bin_starts = np.arange(0, cells.size, cells.shape[2]).reshape(cells.shape[:2])
    winners = op.Add(op.ArgMax(bins, axis=-1, keepdims=0), _constant(bin_starts))
    return op.ReduceMax(bins, _constant([-1]), keepdims=0), op.Gather(_constant(cells.ravel()), winners)


def _cells_of_bins(length: int, bins: int) -> NDArray[np.int64]:
    """A bin that is shorter than the longest repeats its last cell."""
    starts = np.arange(bins) * length // bins
    ends = -(-np.arange(1, bins + 1) * length // bins)
    return np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)


def _average_pool(
    self,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
):
    """The exporter ignores `divisor_override`."""
    window = (_pair(kernel_size), _pair(stride or kernel_size), _pair(padding))
    is_batch = len(self.shape) == 4
    means = op.AveragePool(
        self if is_batch else op.Unsqueeze(self, _constant([0])),
        kernel_shape=window[0],
        strides=window[1],
        pads=window[2] * 2,
        ceil_mode=int(ceil_mode),
        count_include_pad=int(count_include_pad and divisor_override is None),
    )
    if divisor_override is not None:
        gains = torch.nn.functional.avg_pool2d(
            torch.ones(1, *self.shape[-2:]), *window, ceil_mode, True, divisor_override
        )
        means = op.Mul(means, _like(gains.numpy(), self))
    return means if is_batch else op.Squeeze(means, _constant([0]))


def _antialiased(operator: Any, mode: str) -> Any:
    """ONNX's Resize places its samples as torch does only without aligned corners, and at the sizes' own ratio."""

    def resize(
        self,
        output_size: Sequence[int],
        align_corners: bool,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ):
        sides = list(zip(self.shape[2:], output_size, (scales_h, scales_w), strict=True))
        if not align_corners and all(scale is None or scale * length == size for length, size, scale in sides):
            sizes = _constant([*self.shape[:2], *output_size])
            return op.Resize(self, None, None, sizes, mode=mode, antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)
        # What torch makes of the rows of an identity matrix are the weights that it uses.
        rows, columns = (
            operator(torch.eye(length)[None, None], [length, size], align_corners, None, scale)[0, 0].numpy()
            for length, size, scale in sides
        )
        return op.MatMul(_like(rows.T.copy(), self), op.MatMul(self, _like(columns, self)))

    return resize


def _like(array: NDArray[Any], tensor: Any) -> Any:
    return op.Constant(value=ir.tensor(array.astype(tensor.dtype.numpy())))


def _constant(integers: Any) -> Any:
    return op.Constant(value=ir.tensor(np.asarray(integers, np.int64)))


def _pair(sizes: Sequence[int] | int) -> list[int]:
    return np.broadcast_to(sizes, 2).tolist()


_ATEN = torch.ops.aten
TRANSLATIONS: dict[Any, Any] = {
    _ATEN.adaptive_max_pool2d.default: _adaptive_max_pool,
    _ATEN.avg_pool2d.default: _average_pool,
    _ATEN.max_pool2d_with_indices.default: _max_pool,
    _ATEN.max_unpool2d.default: _max_unpool,
    _ATEN._upsample_bicubic2d_aa.default: _antialiased(_ATEN._upsample_bicubic2d_aa.default, "cubic"),
    _ATEN._upsample_bilinear2d_aa.default: _antialiased(_ATEN._upsample_bilinear2d_aa.default, "linear"),
}
