"""ONNX operators in torch, so that gradients can flow through any source's graph.

Each function takes the node and its inputs, with None for one that is left out. All shapes are static, so an operator
that only sets a shape reads that of its output.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from ads.graph.builder import shape_of
from ads.graph.rewrites.unpooling import UNPOOL

Operator = Callable[..., Tensor | tuple[Tensor, ...]]

_TYPES = {
    ir.DataType.FLOAT: torch.float32,
    ir.DataType.INT64: torch.int64,
    ir.DataType.INT32: torch.int32,
    ir.DataType.BOOL: torch.bool,
}


def _window_pads(node: ir.Node) -> list[int]:
    """Return the left, right, top and bottom padding of a convolution or a pool."""
    top, left, bottom, right = node.attributes.get_ints("pads", (0, 0, 0, 0))
    return [left, right, top, bottom]


def _pair(node: ir.Node, name: str) -> tuple[int, ...]:
    return tuple(node.attributes.get_ints(name, (1, 1)))


def _padded(node: ir.Node, planes: Tensor, value: float = 0.0) -> tuple[Tensor, tuple[int, int]]:
    """Return the planes, and the padding that is left to torch, which only pads both sides alike."""
    left, right, top, bottom = _window_pads(node)
    if (left, top) == (right, bottom):
        return planes, (top, left)
    return functional.pad(planes, (left, right, top, bottom), value=value), (0, 0)


def convolve(node: ir.Node, planes: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    planes, padding = _padded(node, planes.contiguous(memory_format=torch.channels_last))
    groups = node.attributes.get_int("group", 1)
    return functional.conv2d(planes, weights, bias, _pair(node, "strides"), padding, _pair(node, "dilations"), groups)


def _conv_transpose(node: ir.Node, planes: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    groups = node.attributes.get_int("group", 1)
    whole = functional.conv_transpose2d(planes, weights, None, _pair(node, "strides"), 0, 0, groups)
    left, _, top, _ = _window_pads(node)
    height, width = shape_of(node.outputs[0])[2:]
    fitted = functional.pad(whole, (-left, left + width - whole.shape[3], -top, top + height - whole.shape[2]))
    return fitted if bias is None else fitted + bias[:, None, None]


def _max_pool(node: ir.Node, planes: Tensor) -> Tensor | tuple[Tensor, ...]:
    planes, padding = _padded(node, planes, -torch.inf)
    window = (_pair(node, "kernel_shape"), _pair(node, "strides"), padding, _pair(node, "dilations"))
    rounds_up = bool(node.attributes.get_int("ceil_mode", 0))
    largest, places = functional.max_pool2d(planes, *window, ceil_mode=rounds_up, return_indices=True)
    if len(node.outputs) == 1:
        return largest
    # torch counts within each plane, and ONNX across the tensor.
    return largest, places + torch.arange(planes.shape[1]).view(-1, 1, 1) * planes[0, 0].numel()


def _average_pool(node: ir.Node, planes: Tensor) -> Tensor:
    planes, padding = _padded(node, planes)
    flags = (bool(node.attributes.get_int(name, 0)) for name in ("ceil_mode", "count_include_pad"))
    return functional.avg_pool2d(planes, _pair(node, "kernel_shape"), _pair(node, "strides"), padding, *flags)


def _unpool(node: ir.Node, values: Tensor, places: Tensor, *_: Any) -> Tensor:
    return functional.max_unpool2d(values, places, (2, 2), output_size=shape_of(node.outputs[0])[2:])


def _resize(node: ir.Node, planes: Tensor, *_: Any) -> Tensor:
    size = shape_of(node.outputs[0])[2:]
    mode = node.attributes.get_string("mode", "nearest")
    rule = node.attributes.get_string("coordinate_transformation_mode", "half_pixel")
    if mode == "nearest":
        return functional.interpolate(planes, size, mode="nearest" if rule == "asymmetric" else "nearest-exact")
    return functional.interpolate(planes, size, mode=f"bi{mode}", align_corners=rule == "align_corners")


def _pad(node: ir.Node, values: Tensor, pads: Tensor, fill: Tensor | None = None, axes: Tensor | None = None) -> Tensor:
    padded_axes = range(values.ndim) if axes is None else (axes % values.ndim).tolist()
    by_axis = dict(zip(padded_axes, pads.view(2, -1).T.tolist(), strict=True))
    amounts = [amount for axis in reversed(range(values.ndim)) for amount in by_axis.get(axis, (0, 0))]
    mode = node.attributes.get_string("mode", "constant")
    if mode == "constant":
        return functional.pad(values, amounts, value=0.0 if fill is None else fill.item())
    return functional.pad(values, amounts[:4], "replicate" if mode == "edge" else mode)


def _slice(
    node: ir.Node, values: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    window = [slice(None)] * values.ndim
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis = place if axes is None else int(axes[place])
        window[axis] = slice(*slice(start, end, 1 if steps is None else int(steps[place])).indices(values.shape[axis]))
    return values[tuple(window)]


def _split(node: ir.Node, values: Tensor, *_: Any) -> tuple[Tensor, ...]:
    axis = node.attributes.get_int("axis", 0)
    return tuple(values.split([shape_of(output)[axis] for output in node.outputs], axis))


def _gather(node: ir.Node, values: Tensor, places: Tensor) -> Tensor:
    axis = node.attributes.get_int("axis", 0) % values.ndim
    picked = values.index_select(axis, places.flatten().long() % values.shape[axis])
    return picked.reshape(*values.shape[:axis], *places.shape, *values.shape[axis + 1 :])


def _reshape(node: ir.Node, values: Tensor, *_: Any) -> Tensor:
    return values.reshape(shape_of(node.outputs[0]))


def _depth_to_space(node: ir.Node, planes: Tensor) -> Tensor:
    side = node.attributes.get_int("blocksize", 1)
    if node.attributes.get_string("mode", "DCR") == "DCR":
        planes = planes.unflatten(1, (side * side, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(planes, side)


def _reduction(function: Callable[..., Tensor]) -> Operator:
    def run(node: ir.Node, values: Tensor, axes: Tensor | None = None) -> Tensor:
        reduced = list(range(values.ndim)) if axes is None else axes.tolist()
        return function(values, reduced).reshape(shape_of(node.outputs[0]))

    return run


def _gemm(node: ir.Node, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    settings = node.attributes
    left = left.T if settings.get_int("transA", 0) else left
    right = right.T if settings.get_int("transB", 0) else right
    product = settings.get_float("alpha", 1.0) * (left @ right)
    return product if bias is None else product + settings.get_float("beta", 1.0) * bias


def _batch_norm(node: ir.Node, values: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(values, mean, variance, scale, bias, eps=_epsilon(node))


def _instance_norm(node: ir.Node, values: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.instance_norm(values, weight=scale, bias=bias, eps=_epsilon(node))


def _layer_norm(node: ir.Node, values: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    shape = values.shape[node.attributes.get_int("axis", -1) :]
    return functional.layer_norm(values, shape, scale, bias, _epsilon(node))


def _epsilon(node: ir.Node) -> float:
    return node.attributes.get_float("epsilon", 1e-5)


def _hard_sigmoid(node: ir.Node, values: Tensor) -> Tensor:
    return (values * node.attributes.get_float("alpha", 0.2) + node.attributes.get_float("beta", 0.5)).clamp(0, 1)


def _clip(node: ir.Node, values: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return values.clamp(-torch.inf if low is None else low.item(), torch.inf if high is None else high.item())


def _without_attributes(function: Callable[..., Tensor]) -> Operator:
    return lambda node, *inputs: function(*inputs)


_PLAIN: dict[str, Callable[..., Tensor]] = {
    "Abs": torch.abs,
    "Add": operator.add,
    "Div": operator.truediv,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "GlobalAveragePool": lambda planes: planes.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda planes: planes.amax((2, 3), keepdim=True),
    "Greater": operator.gt,
    "HardSwish": functional.hardswish,
    "Identity": lambda values: values,
    "Less": operator.lt,
    "Log": torch.log,
    "MatMul": operator.matmul,
    "Max": lambda *inputs: reduce(torch.maximum, inputs),
    "Min": lambda *inputs: reduce(torch.minimum, inputs),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Pow": operator.pow,
    "PRelu": lambda values, slopes: torch.where(values < 0, values * slopes, values),
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Softplus": functional.softplus,
    "Sqrt": torch.sqrt,
    "Sub": operator.sub,
    "Sum": lambda *inputs: reduce(operator.add, inputs),
    "Tanh": torch.tanh,
    "Mish": functional.mish,
    "Where": torch.where,
}

OPERATORS: dict[str, Operator] = {
    **{name: _without_attributes(function) for name, function in _PLAIN.items()},
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": lambda node, values: values.to(_TYPES[ir.DataType(node.attributes.get_int("to"))]),
    "Clip": _clip,
    "Concat": lambda node, *inputs: torch.cat(inputs, node.attributes.get_int("axis")),
    "Conv": convolve,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Elu": lambda node, values: functional.elu(values, node.attributes.get_float("alpha", 1.0)),
    "Expand": lambda node, values, shape: values.expand(shape_of(node.outputs[0])),
    "Gather": _gather,
    "Gemm": _gemm,
    "HardSigmoid": _hard_sigmoid,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda node, values: functional.leaky_relu(values, node.attributes.get_float("alpha", 0.01)),
    "LogSoftmax": lambda node, values: values.log_softmax(node.attributes.get_int("axis", -1)),
    "MaxPool": _max_pool,
    "Pad": _pad,
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda node, values: values.softmax(node.attributes.get_int("axis", -1)),
    "Split": _split,
    "Transpose": lambda node, values: values.permute(tuple(node.attributes.get_ints("perm"))),
    UNPOOL: _unpool,
}
