"""BiSeNet (Yu and others, 2018), and two readings of the ASPP that Wang and others (2022) add to it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ads.models.backbones import Backbone
from ads.models.layers import AuxiliaryPoint, conv, conv_bn_relu, dilated, double, image_pooling, resize, separable

_WIDTH = 128
_RATES = (2, 4, 6)  # At stride 32, the paper's input is only 14 cells across.


class JoinedAspp(nn.Module):
    """A 1x1 branch and three dilated ones, each a quarter as wide as the input, concatenated and mixed."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // 4
        self.branches = nn.ModuleList([conv_bn_relu(width, narrow), *(dilated(width, narrow, rate) for rate in _RATES)])
        self.bottleneck = conv_bn_relu(4 * narrow, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.bottleneck(torch.cat([branch(features) for branch in self.branches], dim=1))


class ResidualAspp(nn.Module):
    """Three separable dilated branches, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(separable(width, width, rate) for rate in _RATES)

    def forward(self, features: Tensor) -> Tensor:
        return sum((branch(features) for branch in self.branches), features)


class AttentionRefinement(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.narrow = conv_bn_relu(inputs, _WIDTH, 3)
        self.attention = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), conv(_WIDTH, _WIDTH, bias=False), nn.BatchNorm2d(_WIDTH), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.narrow(features)
        return features * self.attention(features)


class FeatureFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = conv_bn_relu(width, width)
        self.attention = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), conv(width, width // 4), nn.ReLU(), conv(width // 4, width), nn.Sigmoid()
        )

    def forward(self, spatial: Tensor, context: Tensor) -> Tensor:
        features = self.mix(torch.cat([spatial, context], dim=1))
        return features + features * self.attention(features)


class BiSeNet(nn.Module):
    """A shallow spatial path and a deep context path, fused at stride 8."""

    def __init__(self, classes: int, backbone: Backbone, aspp: Callable[[int], nn.Module] = nn.Identity) -> None:
        super().__init__()
        *_, width16, width32 = backbone.widths
        self.spatial = nn.Sequential(
            conv_bn_relu(3, 64, 7, stride=2),
            conv_bn_relu(64, 64, 3, stride=2),
            conv_bn_relu(64, 64, 3, stride=2),
            conv_bn_relu(64, _WIDTH),
        )
        self.backbone = backbone
        self.image_pooling = image_pooling(width32, _WIDTH)
        self.refine32 = AttentionRefinement(width32)
        self.refine16 = AttentionRefinement(width16)
        self.smooth16 = nn.Sequential(conv_bn_relu(_WIDTH, _WIDTH, 3), AuxiliaryPoint(_WIDTH))
        self.smooth8 = nn.Sequential(conv_bn_relu(_WIDTH, _WIDTH, 3), AuxiliaryPoint(_WIDTH))
        self.fusion = FeatureFusion(2 * _WIDTH)
        self.head = nn.Sequential(conv_bn_relu(2 * _WIDTH, 64, 3), conv(64, classes))
        self.aspp = aspp(width32)  # Last, so that one seed starts the shared layers of all three forms alike.

    def forward(self, pixels: Tensor) -> Tensor:
        spatial = self.spatial(pixels)
        *_, at16, at32 = self.backbone(pixels)
        at32 = self.aspp(at32)
        context = self.smooth16(double(self.refine32(at32) + self.image_pooling(at32), at16))
        context = self.smooth8(double(self.refine16(at16) + context, spatial))
        return resize(self.head(self.fusion(spatial, context)), pixels.shape[-2:])
