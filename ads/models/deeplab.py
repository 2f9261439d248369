"""DeepLab v1, v2, v3 and v3+ (Chen, Papandreou and others, 2015 to 2018).

The papers' heads have dropout, and ours have none. Their widths are an option.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ads.models.backbones import Backbone
from ads.models.layers import AuxiliaryPoint, conv, conv_bn_relu, dilated, image_pooling, resize, separable

_LOW_LEVEL_WIDTH = 48

Branch = Callable[[int, int, int], nn.Module]
"""Made from its input and output widths and its rate."""


class Aspp(nn.Module):
    """A 1x1 branch, three dilated ones and the image's mean, joined by a bottleneck."""

    def __init__(self, inputs: int, width: int, output_stride: int, branch: Branch) -> None:
        super().__init__()
        rates = [rate * 16 // output_stride for rate in (6, 12, 18)]
        self.branches = nn.ModuleList([conv_bn_relu(inputs, width), *(branch(inputs, width, rate) for rate in rates)])
        self.image_pooling = image_pooling(inputs, width)
        self.bottleneck = conv_bn_relu(5 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        context = self.image_pooling(features).expand(-1, -1, *features.shape[-2:])
        return self.bottleneck(torch.cat([*(branch(features) for branch in self.branches), context], dim=1))


class SummedAspp(nn.Module):
    """Four dilated classifiers, whose scores are added."""

    def __init__(self, inputs: int, classes: int, output_stride: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(conv(inputs, classes, 3, rate * 8 // output_stride) for rate in (6, 12, 18, 24))

    def forward(self, features: Tensor) -> Tensor:
        first, *others = (branch(features) for branch in self.branches)
        return sum(others, first)


class DeepLab(nn.Module):
    """A dilated backbone, and a head on its last stage."""

    def __init__(self, backbone: Backbone, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.tap = AuxiliaryPoint(backbone.widths[2])  # The cards of pruned networks hold the name "tap".

    def forward(self, pixels: Tensor) -> Tensor:
        *_, middle, deep = self.backbone(pixels)
        self.tap(middle)
        return resize(self.head(deep), pixels.shape[-2:])


def v1(classes: int, backbone: Backbone, output_stride: int, head_width: int) -> DeepLab:
    """Build DeepLab v1 with the LargeFOV head, to which we add batch norm."""
    large_rate = dilated(backbone.widths[-1], head_width, 12 * 8 // output_stride)
    return DeepLab(backbone, nn.Sequential(large_rate, conv_bn_relu(head_width, head_width), conv(head_width, classes)))


def v2(classes: int, backbone: Backbone, output_stride: int) -> DeepLab:
    return DeepLab(backbone, SummedAspp(backbone.widths[-1], classes, output_stride))


def v3(classes: int, backbone: Backbone, output_stride: int, head_width: int) -> DeepLab:
    aspp = Aspp(backbone.widths[-1], head_width, output_stride, dilated)
    return DeepLab(backbone, nn.Sequential(aspp, conv(head_width, classes)))


class DeepLabV3Plus(nn.Module):
    """Separable ASPP, and a decoder that joins the features at stride 4."""

    def __init__(self, classes: int, backbone: Backbone, output_stride: int, head_width: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.tap = AuxiliaryPoint(backbone.widths[2])  # The cards of pruned networks hold the name "tap".
        self.aspp = Aspp(backbone.widths[-1], head_width, output_stride, separable)
        self.low_level = conv_bn_relu(backbone.widths[0], _LOW_LEVEL_WIDTH)
        self.decoder = nn.Sequential(
            separable(head_width + _LOW_LEVEL_WIDTH, head_width), separable(head_width, head_width)
        )
        self.classifier = conv(head_width, classes)

    def forward(self, pixels: Tensor) -> Tensor:
        low_level, _, middle, deep = self.backbone(pixels)
        self.tap(middle)
        joined = torch.cat([resize(self.aspp(deep), low_level.shape[-2:]), self.low_level(low_level)], dim=1)
        return resize(self.classifier(self.decoder(joined)), pixels.shape[-2:])
