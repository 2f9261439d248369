"""Our real-time network for CPUs."""

from torch import Tensor, nn

from ads.models.backbones import Backbone
from ads.models.layers import AuxiliaryPoint, conv, conv_bn_relu, double, resize, separable


class Lite(nn.Module):
    """A mobile backbone, and a narrow pyramid that adds each stage in on its way up to stride 4.

    A CPU is held up by memory as much as by arithmetic, so the decoder adds rather than concatenates, has no attention,
    and is narrowest where its maps are largest. Its widths are multiples of 16, which fill the vector registers.
    """

    def __init__(self, classes: int, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.lateral = nn.ModuleList(map(conv_bn_relu, backbone.widths, (32, 64, 64, 64)))
        self.decoder = nn.ModuleList(
            [
                nn.Sequential(conv_bn_relu(64, 64, 3), AuxiliaryPoint(64)),
                nn.Sequential(separable(64, 64), conv_bn_relu(64, 32)),
                separable(32, 32),
            ]
        )
        self.classifier = conv(32, classes)

    def forward(self, pixels: Tensor) -> Tensor:
        skips = [lateral(stage) for lateral, stage in zip(self.lateral, self.backbone(pixels), strict=True)]
        features = skips.pop()
        for block, skip in zip(self.decoder, reversed(skips), strict=True):
            features = block(double(features, skip) + skip)
        return resize(self.classifier(features), pixels.shape[-2:])
