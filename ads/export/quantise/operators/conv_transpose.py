"""ConvTranspose, which becomes a Conv and a DepthToSpace. ONNX Runtime has no integer kernel for it.

With a stride of s, each of the s x s cells of an output block is a plain convolution of the input with every s-th tap.
"""

import math

import numpy as np
import onnx_ir as ir

from ads.artifact.tensors import REWRITTEN
from ads.export.quantise.operators.affine import affine_after
from ads.export.quantise.operators.layer import WeightedLayer, convolution, with_relu_of
from ads.graph.builder import Builder, constant_of, replace, shape_of, typed

_FLOAT = ir.DataType.FLOAT


class ConvTranspose(WeightedLayer):
    channel_axis = 1

    @classmethod
    def matches(cls, node: ir.Node) -> bool:
        return node.op_type == "ConvTranspose"

    @property
    def is_convolution(self) -> bool:
        return True

    @property
    def weight_axis(self) -> int:
        return 1

    @property
    def multiplications(self) -> int:
        return math.prod(shape_of(self.node.inputs[1])[1:]) * math.prod(shape_of(self.input))

    @property
    def can_be_integer(self) -> bool:
        attributes = self.node.attributes
        return (
            super().can_be_integer
            and len(shape_of(self.input)) == 4
            and self.groups == 1
            and len(set(attributes.get_ints("strides", (1,)))) == 1
            and set(attributes.get_ints("dilations", (1,))) == {1}
            and attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID")
            and "output_shape" not in attributes
        )

    def prepare(self, build: Builder) -> None:
        stride = self.node.attributes.get_ints("strides", (1,))[0]
        affine = affine_after(self.node.outputs[0], self.channel_axis)
        kernels, bias = affine.applied(constant_of(self.node, 1).swapaxes(0, 1), self.bias)
        outputs, inputs, *kernel = kernels.shape
        taps = -(-np.array(kernel) // stride)
        kernels = np.pad(kernels, [(0, 0), (0, 0), *((0, extra) for extra in taps * stride - kernel)])
        by_cell = kernels.reshape(outputs, inputs, taps[0], stride, taps[1], stride)[:, :, ::-1, :, ::-1]
        weights = by_cell.transpose(0, 3, 5, 1, 2, 4).reshape(-1, inputs, *taps)

        # Make only the blocks that hold the output, which is what `pads` leave of the full result.
        images, _, *size = shape_of(self.node.outputs[0])
        cropped = np.array(self.node.attributes.get_ints("pads", (0, 0))[:2])
        first = np.minimum(cropped // stride, taps - 1)
        input_size = np.array(shape_of(self.input)[2:])
        ends = np.maximum(-(-(cropped + size) // stride), input_size)
        pads = np.concatenate([taps - 1 - first, ends - input_size]).tolist()
        blocks = (ends - first).tolist()

        name = REWRITTEN + self.name
        planes = convolution(build, name, self.input, weights, bias.repeat(stride**2), pads=pads)
        end, planes = with_relu_of(build, affine.end, typed(planes, _FLOAT, [images, len(weights), *blocks]))
        made = [stride * count for count in blocks]
        if stride > 1:
            planes = typed(
                build("DepthToSpace", planes, blocksize=stride, mode="CRD"), _FLOAT, [images, outputs, *made]
            )
        replace(end, build.fit(planes, made, (cropped - first * stride).tolist(), size))
