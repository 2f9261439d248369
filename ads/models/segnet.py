"""SegNet (Badrinarayanan, Kendall and Cipolla, 2017), at any widths."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_DEPTHS = (2, 2, 3, 3, 3)


class SegNet(nn.Module):
    """Five stages that pool and keep the winners' places, and five that unpool into those places.

    The paper's Caffe model rounds odd sizes up. We round down, as PyTorch ports do, and unpool to the
    size that the encoder saw. Our layers also start close to the identity, since 26 random layers with
    no skip connection scramble the frame, and take thousands of steps to get it back.
    """

    def __init__(self, classes: int, widths: Sequence[int], vgg_layers: Sequence[nn.Module] = ()) -> None:
        """With `vgg_layers`, the encoder starts from their weights."""
        super().__init__()
        stages = list(zip((3, *widths), widths, _DEPTHS, strict=False))
        self.encoder = nn.ModuleList(_stage([below, *[width] * depth]) for below, width, depth in stages)
        self.decoder = nn.ModuleList(_stage([*[width] * depth, below]) for below, width, depth in reversed(stages[1:]))
        self.decoder.append(_stage([widths[0]] * _DEPTHS[0]))
        self.classifier = nn.Conv2d(widths[0], classes, 3, padding=1)
        for stage in self.encoder:
            _start_stage(stage, follows_unpooling=False)
        for stage in self.decoder:
            _start_stage(stage, follows_unpooling=True)
        theirs = [layer for layer in vgg_layers if not isinstance(layer, nn.MaxPool2d)]
        if theirs:
            ours = (layer for stage in self.encoder for layer in stage.children())
            for layer, trained in zip(ours, theirs, strict=True):
                layer.load_state_dict(trained.state_dict())

    def forward(self, features: Tensor) -> Tensor:
        pooled = []
        for stage in self.encoder:
            features = stage(features)
            size = features.shape[-2:]
            features, indices = functional.max_pool2d(features, 2, return_indices=True)
            pooled.append((indices, size))
        for stage in self.decoder:
            indices, size = pooled.pop()
            features = stage(functional.max_unpool2d(features, indices, (2, 2), output_size=size))
        return self.classifier(features)


def _stage(widths: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _start_stage(stage: nn.Module, follows_unpooling: bool) -> None:
    for place, layer in enumerate(stage.children()):
        if isinstance(layer, nn.Conv2d) and layer.in_channels > 3:
            _start_near_identity(layer, blur=follows_unpooling and place == 0)


@torch.no_grad()
def _start_near_identity(layer: nn.Conv2d, blur: bool) -> None:
    """Make the layer pass its input on. `blur` fills the three empty cells that unpooling leaves in each window."""
    taps = torch.tensor([0.5, 1.0, 0.5] if blur else [0.0, 1.0, 0.0])
    channels = torch.arange(max(layer.in_channels, layer.out_channels))
    layer.weight.mul_(0.1)
    layer.weight[channels % layer.out_channels, channels % layer.in_channels] += taps.outer(taps) / taps.dot(taps)
