"""A network that is much wider than its task needs."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ads.datasets.sources import open_frames
from ads.spec.frame import IMAGENET_MEAN, IMAGENET_STD


def wide_segmenter(scenes, path):
    """Train it on the synthetic scenes, and write it as a plain ONNX file whose logits have a quarter of the size."""
    torch.manual_seed(0)
    samples = list(open_frames(scenes, "train"))
    pixels = (np.stack([sample.frame_bgr for sample in samples])[..., ::-1] / 255 - IMAGENET_MEAN) / IMAGENET_STD
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    truth = torch.tensor(np.stack([sample.truth for sample in samples])).long()
    layers = [nn.Conv2d(3, 32, 4, stride=4), nn.ReLU(), nn.Conv2d(32, 64, 3, padding=1), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Conv2d(64, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, int(truth.max()) + 1, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
    for step in range(60):
        batch = slice(step % 8, None, 8)
        logits = functional.interpolate(network(pixels[batch]), scale_factor=4, mode="bilinear")
        optimiser.zero_grad()
        functional.cross_entropy(logits, truth[batch]).backward()
        optimiser.step()
    torch.onnx.export(network.eval(), (pixels[:1],), path, verbose=False, external_data=False)
