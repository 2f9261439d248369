"""Conv."""

import math

import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads.export.quantise.operators.layer import WeightedLayer
from ads.graph.builder import shape_of


class Conv(WeightedLayer):
    is_convolution = True
    channel_axis = 1

    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "Conv"

    @property
    def weight_axis(self) -> int:
        return 0

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1)

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.node.inputs[1])[1:]) * math.prod(shape_of(self.node.outputs[0]))

    @property
    def can_be_integer(self) -> bool:
        return super().can_be_integer and len(shape_of(self.input)) == 4

    @property
    def integer_output(self) -> ir.Value:
        """ONNX Runtime fuses a convolution only if its output is quantised, also before an Add or a Resize.

        A ReLU costs nothing when the quantiser comes after it, and doubles the resolution.
        """
        output = self.node.outputs[0]
        users = output.consumers()
        return users[0].outputs[0] if len(users) == 1 and users[0].op_type in ("Relu", "Clip") else output

    def patches(self, tensor: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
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
