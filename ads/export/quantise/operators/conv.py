"""Conv, which the other layers with weights become too."""

import math

import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads.artifact.tensors import PRODUCT, REWRITTEN
from ads.export.quantise.operators.affine import affine_after
from ads.export.quantise.operators.layer import WeightedLayer, convolution
from ads.graph.builder import Builder, attributes_of, constant_of, replace, shape_of


class Conv(WeightedLayer):
    channel_axis = 1

    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "Conv"

    @property
    def weight_axis(self) -> int:
        return 0

    @property
    def is_convolution(self) -> bool:
        return not self.name.startswith(PRODUCT)

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.node.inputs[1])[1:]) * math.prod(shape_of(self.node.outputs[0]))

    @property
    def can_be_integer(self) -> bool:
        return super().can_be_integer and len(shape_of(self.input)) == 4

    def prepare(self, build: Builder) -> None:
        affine = affine_after(self.node.outputs[0], self.channel_axis)
        if affine.operators:
            # A diff of layers looks behind a batch norm by itself.
            name = self.name if affine.operators == ("BatchNormalization",) else REWRITTEN + self.name
            self.node.name = None
            weights, bias = affine.applied(constant_of(self.node, 1), self.bias)
            output = convolution(build, name, self.input, weights, bias, **attributes_of(self.node))
            output.name = affine.end.name
            affine.end.name = None
            replace(affine.end, output)

    def patches(self, tensor: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Sample patches of its input as groups x patches x taps, with the taps in the order of its weights."""
        dilations = np.array(self.node.attributes.get_ints("dilations", (1, 1)))
        reach = (np.array(shape_of(self.node.inputs[1])[2:]) - 1) * dilations + 1
        top, left, bottom, right = self._pads(reach)
        padded = np.pad(tensor, ((0, 0), (0, 0), (top, bottom), (left, right)))
        windows = sliding_window_view(padded, tuple(reach), axis=(2, 3))[..., :: dilations[0], :: dilations[1]]
        places = (len(tensor), *windows.shape[2:4])
        chosen = rng.choice(math.prod(places), min(count, math.prod(places)), replace=False)
        images, rows, columns = np.unravel_index(chosen, places)
        return windows[images, :, rows, columns].reshape(len(chosen), self.groups, -1).swapaxes(0, 1)

    def _pads(self, reach: NDArray[np.int64]) -> list[int]:
        if self.node.attributes.get_string("auto_pad", "NOTSET").startswith("SAME"):
            return [*(reach - 1) // 2, *reach // 2]
        return list(self.node.attributes.get_ints("pads", (0, 0, 0, 0)))
