"""Writes `ceil_mode` and `auto_pad` as plain padding, and a dilated average as a convolution.

ONNX's shape inference and OpenVINO keep a last window that starts in the padding, which PyTorch and ONNX Runtime drop.
OpenVINO also counts the cells beyond the padding in an average. ONNX Runtime refuses a dilated convolution with
`auto_pad`, and onnxscript's optimiser pads one wrongly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, attributes_of, input_of, shape_of
from ads.graph.lowering.rule import Lowered, is_used


@dataclass(frozen=True)
class _Axis:
    """The windows along one side of a plane."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    rounds_up: bool

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        whole, rest = divmod(self.before + self.length + self.after - self.reach, self.stride)
        has_one_more = self.rounds_up and rest > 0
        count = whole + 1 + int(has_one_more)
        starts_in_padding = (count - 1) * self.stride >= self.before + self.length
        return count - 1 if self.rounds_up and starts_in_padding else count

    @property
    def needed_after(self) -> int:
        """The padding that gives as many windows without rounding up."""
        needed = (self.windows - 1) * self.stride + self.reach - self.before - self.length
        return self.after if 0 <= self.after - needed < self.stride else max(needed, 0)

    def cells(self, with_padding: bool) -> NDArray[np.int64]:
        """Count the cells in each window."""
        places = np.add.outer(np.arange(self.windows) * self.stride, np.arange(self.kernel) * self.dilation)
        first = 0 if with_padding else self.before
        end = self.before + self.length + (self.after if with_padding else 0)
        return ((places >= first) & (places < end)).sum(axis=1)


def lower_pool(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type not in ("MaxPool", "AveragePool", "LpPool"):
        return None
    attributes = attributes_of(node)
    is_average = node.op_type == "AveragePool"
    is_same = attributes.get("auto_pad", "").startswith("SAME")
    if not (attributes.get("ceil_mode") or is_same or (is_average and "dilations" in attributes)):
        return None
    axes = _axes_of(node, attributes["kernel_shape"])
    attributes.pop("ceil_mode", None)
    attributes.pop("auto_pad", None)
    attributes["pads"] = [axis.before for axis in axes] + [axis.needed_after for axis in axes]
    if is_average:
        return _average(build, input_of(node), axes, bool(attributes.get("count_include_pad")), attributes["pads"])
    planes = input_of(node)
    if any(axis.needed_after >= axis.kernel for axis in axes):  # ONNX Runtime refuses that, which dilation may need.
        if any(is_used(indices) for indices in node.outputs[1:]):
            return None
        pads = attributes.pop("pads")
        fill = np.finfo(np.float32).min if node.op_type == "MaxPool" else np.float32(0)
        planes = build(
            "Pad", planes, [0, 0, *pads[: len(axes)], 0, 0, *pads[len(axes) :]], build("CastLike", fill, planes)
        )
    return build.add(ir.node(node.op_type, [planes], attributes, num_outputs=len(node.outputs))).outputs


def lower_same_convolution(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type in ("Conv", "ConvInteger") and node.attributes.get_string("auto_pad", "").startswith("SAME"):
        axes = _axes_of(node, shape_of(node.inputs[1])[2:])
        node.attributes.add(ir.AttrInt64s("pads", [axis.before for axis in axes] + [axis.after for axis in axes]))
        del node.attributes["auto_pad"]
    return None


def _average(build: Builder, planes: ir.Value, axes: list[_Axis], counts_padding: bool, pads: list[int]) -> ir.Value:
    kernel = [axis.kernel for axis in axes]
    window = {"kernel_shape": kernel, "strides": [axis.stride for axis in axes], "pads": pads}
    divisors = _outer([axis.cells(counts_padding) for axis in axes])
    if any(axis.dilation > 1 for axis in axes):
        channels = shape_of(planes)[1]
        ones = np.ones((channels, 1, *kernel), np.float32)
        sums = build("Conv", planes, ones, group=channels, dilations=[axis.dilation for axis in axes], **window)
        return build("Div", sums, divisors)
    means = build("AveragePool", planes, count_include_pad=int(counts_padding), **window)
    if not counts_padding or (divisors == np.prod(kernel)).all():
        return means
    return build("Mul", means, np.float32(np.prod(kernel)) / divisors)


def _outer(counts: list[NDArray[np.int64]]) -> NDArray[np.float32]:
    return reduce(np.multiply.outer, counts).astype(np.float32)


def _axes_of(node: ir.Node, kernel_shape: Sequence[int]) -> list[_Axis]:
    lengths = shape_of(node.inputs[0])[2:]
    rank = len(lengths)
    get = node.attributes.get_ints
    auto_pad = node.attributes.get_string("auto_pad", "NOTSET")
    pads = get("pads", [0] * 2 * rank)
    sides = zip(lengths, kernel_shape, get("strides", [1] * rank), get("dilations", [1] * rank), strict=True)
    axes = []
    for place, (length, kernel, stride, dilation) in enumerate(sides):
        before, after = pads[place], pads[rank + place]
        if auto_pad.startswith("SAME"):
            total = max((length - 1) // stride * stride + (kernel - 1) * dilation + 1 - length, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        rounds_up = bool(node.attributes.get_int("ceil_mode", 0)) and not auto_pad.startswith("SAME")
        axes.append(_Axis(length, kernel, stride, dilation, before, after, rounds_up))
    return axes
