"""Translates a torch network to ONNX, keeping its unpooling whole for the passes to lower."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
import torch
from numpy.typing import NDArray
from onnx.defs import OpSchema
from onnxscript import opset18 as op
from torch import Tensor, nn

from ads.base.arguments import option
from ads.base.errors import InputError, first_line
from ads.graph.builder import OPSET
from ads.graph.lowering.portable import make_portable
from ads.graph.rewrites.unpooling import DOMAIN, UNPOOL
from ads.system.quiet import quietly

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


def to_onnx(network: nn.Module, example: Tensor) -> ir.Model:
    """Return the graph of a network in eval mode, at the shape of `example`."""
    translations: dict[Any, Any] = {
        torch.ops.aten.max_pool2d_with_indices.default: _max_pool,
        torch.ops.aten.max_unpool2d.default: _max_unpool,
        torch.ops.aten.adaptive_max_pool2d.default: _adaptive_max_pool,
    }
    try:
        with quietly():
            program = torch.onnx.export(
                network,
                (example,),
                dynamo=True,
                opset_version=OPSET,
                custom_translation_table=translations,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"PyTorch cannot export this network at {example.shape[-1]}x{example.shape[-2]} "
            f"({first_line(error.__cause__ or error)}). Try another {option('size')}."
        ) from error
    assert program is not None
    make_portable(program.model)
    return program.model


def _max_pool(  # type: ignore[no-untyped-def]  # The exporter reads unannotated parameters as tensors.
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


def _max_unpool(self, indices, output_size: Sequence[int]):  # type: ignore[no-untyped-def]
    return _UNPOOL_OP(self, indices, output_size=list(output_size))


def _adaptive_max_pool(self, output_size: Sequence[int]):  # type: ignore[no-untyped-def]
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


def _constant(integers: Any) -> Any:
    return op.Constant(value=ir.tensor(np.asarray(integers, np.int64)))  # type: ignore[arg-type]


def _pair(sizes: Sequence[int] | int) -> list[int]:
    return np.broadcast_to(sizes, 2).tolist()
