"""Stands in for a user's own code."""

import segmentation_models_pytorch as smp
import torch
from torch import nn
from torchvision.models import segmentation


def fcn_resnet101():
    return segmentation.fcn_resnet101(weights_backbone=None, num_classes=11, aux_loss=True)


def lraspp():
    return segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=11)


def fpn():
    return smp.FPN("resnet18", encoder_weights=None, classes=11)


class Enet(nn.Module):
    """ENet's downsampling and upsampling bottlenecks."""

    def __init__(self):
        super().__init__()
        self.initial = nn.Conv2d(3, 13, 3, 2, 1)
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)
        self.down = nn.Sequential(nn.Conv2d(16, 32, 2, 2), nn.BatchNorm2d(32), nn.PReLU(), nn.Dropout2d(0.1))
        self.narrow = nn.Sequential(nn.Conv2d(32, 16, 1), nn.BatchNorm2d(16))
        self.up = nn.ConvTranspose2d(32, 16, 2, 2)
        self.last = nn.ConvTranspose2d(16, 11, 2, 2, bias=False)

    def forward(self, pixels):
        half = torch.cat([self.initial(pixels), nn.functional.max_pool2d(pixels, 2)], 1).relu()
        pooled, indices = self.pool(half)
        deep = self.down(half) + nn.functional.pad(pooled, (0, 0, 0, 0, 0, 16))
        return self.last((self.unpool(self.narrow(deep), indices, half.shape) + self.up(deep)).relu())
