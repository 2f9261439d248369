"""FCN-8s (Long, Shelhamer and Darrell, 2015)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Fcn8s(nn.Module):
    """Scores from a VGG's last three pools, joined and brought to full size by five transposed convolutions.

    The paper keeps VGG's two fully connected layers, with 120 million weights, and upsamples by 8 in its last step.
    We leave those layers out, and always upsample by 2.
    """

    def __init__(self, classes: int, vgg_layers: Sequence[nn.Module]) -> None:
        super().__init__()
        ends = [place + 1 for place, layer in enumerate(vgg_layers) if isinstance(layer, nn.MaxPool2d)][2:]
        stages = [vgg_layers[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        widths = [_output_width(stage) for stage in stages]
        self.backbone = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        self.classifiers = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in widths)
        self.upsampling = nn.ModuleList(_bilinear(classes) for _ in range(5))

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage, classifier in zip(self.backbone, self.classifiers, strict=True):
            features = stage(features)
            skips.append(classifier(features))
        scores = skips.pop()
        for upsample in self.upsampling:
            scores = upsample(scores)
            if skips:
                scores = scores + skips.pop()
        return scores


def _output_width(stage: Sequence[nn.Module]) -> int:
    convolutions = [layer for layer in stage if isinstance(layer, nn.Conv2d)]
    return convolutions[-1].out_channels


@torch.no_grad()
def _bilinear(classes: int) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(classes, classes, 4, stride=2, padding=1, bias=False)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    layer.weight.copy_(torch.eye(classes)[..., None, None] * taps.outer(taps))
    return layer
