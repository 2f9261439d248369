"""An accurate, slow network on DINOv2, which is meant to teach the fast ones."""

import torch
from torch import Tensor, nn

from ads.models.backbones import Transformer
from ads.models.layers import conv, conv_bn_relu, double, resize

STRIDE = 8


class DinoV2(nn.Module):
    """The vision transformer of Oquab and others (2023), with a decoder of our own.

    The frame is enlarged until a patch covers 8 of its pixels. That is still too coarse for a pole, so the decoder
    joins in two shallow layers of convolutions on its way up to stride 2.
    """

    def __init__(self, classes: int, backbone: Transformer) -> None:
        super().__init__()
        self.backbone = backbone
        self.detail = nn.ModuleList(
            [
                nn.Sequential(conv_bn_relu(3, 32, 3, stride=2), conv_bn_relu(32, 32, 3)),
                nn.Sequential(conv_bn_relu(32, 64, 3, stride=2), conv_bn_relu(64, 64, 3)),
            ]
        )
        self.neck = nn.Sequential(conv_bn_relu(backbone.width, 256), conv_bn_relu(256, 128, 3))
        self.decoder = nn.ModuleList([conv_bn_relu(128 + 64, 64, 3), conv_bn_relu(64 + 32, 48, 3)])
        self.classifier = conv(48, classes)

    def forward(self, pixels: Tensor) -> Tensor:
        grid = [-(-side // STRIDE) for side in pixels.shape[-2:]]
        features = self.neck(self.backbone(resize(pixels, [side * self.backbone.patch_side for side in grid])))
        fine = self.detail[0](pixels)
        for block, skip in zip(self.decoder, (self.detail[1](fine), fine), strict=True):
            features = block(torch.cat([double(features, skip), skip], dim=1))
        return resize(self.classifier(features), pixels.shape[-2:])
