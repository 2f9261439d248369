"""Parts that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class AuxiliaryPoint(nn.Identity):
    """Marks features on which training puts an auxiliary head. The head is no part of the network."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width


def resize(features: Tensor, size: Sequence[int]) -> Tensor:
    """Resize as every network of the zoo does: bilinearly, with pixel centres at the halves."""
    return functional.interpolate(features, size=tuple(size), mode="bilinear", align_corners=False)


def double(features: Tensor, like: Tensor) -> Tensor:
    """Undo a stride of 2. Where that rounded an odd side up, the extra cell is cut off, so the rest stay in line."""
    height, width = like.shape[-2:]
    return resize(features, [2 * side for side in features.shape[-2:]])[..., :height, :width]


def conv_bn_relu(
    inputs: int, outputs: int, kernel: int = 1, rate: int = 1, groups: int = 1, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        conv(inputs, outputs, kernel, rate, groups, stride, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


def conv(
    inputs: int, outputs: int, kernel: int = 1, rate: int = 1, groups: int = 1, stride: int = 1, bias: bool = True
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, rate * (kernel // 2), rate, groups, bias)
    # A tap that reaches past every training crop is never trained, yet sees a whole frame. At zero it is harmless.
    if rate > 1 and groups > 1:
        nn.init.dirac_(layer.weight, groups)
    elif rate > 1:
        with torch.no_grad():
            layer.weight *= nn.init.dirac_(torch.empty(1, 1, kernel, kernel))
    return layer


def separable(inputs: int, outputs: int, rate: int = 1) -> nn.Sequential:
    """Return a depthwise 3x3 convolution followed by a pointwise one."""
    return nn.Sequential(conv_bn_relu(inputs, inputs, 3, rate, groups=inputs), conv_bn_relu(inputs, outputs))


def dilated(inputs: int, outputs: int, rate: int = 1) -> nn.Sequential:
    """Return the full 3x3 convolution that `separable` stands in for."""
    return conv_bn_relu(inputs, outputs, 3, rate)


def image_pooling(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_bn_relu(inputs, outputs))
