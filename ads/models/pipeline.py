"""The card's pre-processing, in torch. The exported graph shares no code with it, and is checked against it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ads.models.layers import resize
from ads.spec.frame import Input


class Preprocess(nn.Module):
    """N x H x W x 3 uint8 BGR frames, to the network's padded N x 3 x H x W input."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: Input) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("mean", torch.tensor(spec.mean, dtype=torch.float32).view(1, 3, 1, 1) * 255)
        self.register_buffer("std", torch.tensor(spec.std, dtype=torch.float32).view(1, 3, 1, 1) * 255)

    def forward(self, frames_bgr: Tensor) -> Tensor:
        pixels = frames_bgr.permute(0, 3, 1, 2).to(self.mean.dtype)
        if self.spec.camera is not None:
            (width, height), left, top = self.spec.place_in_network(self.spec.camera)
            border = (left, self.spec.size.width - width - left, top, self.spec.size.height - height - top)
            pixels = functional.pad(resize(pixels, (height, width)), border, value=self.spec.fill)
        if self.spec.channels == "rgb":
            pixels = pixels.flip(1)
        height, width = pixels.shape[-2:]
        padding = (0, -width % self.spec.stride, 0, -height % self.spec.stride)
        return functional.pad((pixels - self.mean) / self.std, padding)


class Pipeline(nn.Module):
    """Takes frames, and returns what the network does."""

    def __init__(self, network: nn.Module, spec: Input, layout: torch.memory_format = torch.contiguous_format) -> None:
        super().__init__()
        self.preprocess = Preprocess(spec)
        self.network = network
        self.layout = layout

    def forward(self, frames_bgr: Tensor) -> Any:
        return self.network(self.preprocess(frames_bgr).contiguous(memory_format=self.layout))
