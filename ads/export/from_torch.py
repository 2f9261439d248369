"""Translates a torch network to ONNX, keeping its unpooling whole for the passes to lower."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
import torch
from onnx.defs import OpSchema
from onnxscript import opset18 as op
from torch import Tensor, nn

from ads.base.arguments import option
from ads.base.errors import InputError, first_line
from ads.graph.builder import OPSET, tidy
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
    tidy(program.model)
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
    return pooled, op.Sub(indices, op.Constant(value=ir.tensor(starts)))  # type: ignore[type-var, arg-type]


def _max_unpool(self, indices, output_size: Sequence[int]):  # type: ignore[no-untyped-def]
    return _UNPOOL_OP(self, indices, output_size=list(output_size))


def _pair(sizes: Sequence[int] | int) -> list[int]:
    return np.broadcast_to(sizes, 2).tolist()
