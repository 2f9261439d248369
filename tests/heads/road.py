"""A road model with two masks, boxes and an output that nothing reads, as a team might bring."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

WIDTH, HEIGHT = 96, 64
AREAS = ["background", "drivable", "other lane"]
LANES = ["background", "line"]
OBJECTS = ["car", "person"]

MASKS = f"""
[input]
size = "{WIDTH}x{HEIGHT}"
channels = "rgb"
mean = [0, 0, 0]
std = [1, 1, 1]
resize = "stretch"

[heads.drivable]
output = "area"
labels = {AREAS}
scenery = ["background", "drivable"]
values = "logits"
layout = "chw"
align_corners = false

[heads.lanes]
output = "lines"
labels = {LANES}
"""
BOXES = f"""
[heads.objects]
output = ["corners", "confidences"]
decoder = "boxes"
labels = {OBJECTS}
score_threshold = 0.6
"""


def _block(inputs, outputs, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs, momentum=1), nn.ReLU())


class Road(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = _block(3, 16, 2)
        self.coarse = _block(16, 16, 2)
        self.area = nn.Conv2d(16, len(AREAS), 1)
        self.lane_features = _block(16, 8, 1)
        self.lines = nn.Conv2d(8, len(LANES), 1)
        self.objects = nn.Conv2d(16, len(OBJECTS), 4, 4)
        y, x = torch.meshgrid(torch.arange(0.0, HEIGHT, 16), torch.arange(0.0, WIDTH, 16), indexing="ij")
        self.register_buffer("cells", torch.stack([x, y, x + 14, y + 14], dim=-1).reshape(1, -1, 4))

    def forward(self, pixels):
        fine = self.fine(pixels)
        coarse = self.coarse(fine)
        confidences = (3 * self.objects(coarse)).sigmoid().flatten(2).transpose(1, 2)
        return {
            "area": self.area(coarse),
            "lines": self.lines(self.lane_features(fine)),
            "corners": self.cells + confidences[..., :1],
            "confidences": confidences,
        }


def pixels_of(frames_bgr):
    return torch.from_numpy(np.stack(frames_bgr)[..., ::-1].transpose(0, 3, 1, 2) / 255).float()


@torch.no_grad()
def settled(frames_bgr):
    """Seeded weights with real statistics and centred scores, so that each head predicts all of its classes."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        road = Road()
    road.train()(pixels_of(frames_bgr))
    outputs = road.eval()(pixels_of(frames_bgr))
    road.area.bias -= outputs["area"].mean(dim=(0, 2, 3))
    road.lines.bias -= outputs["lines"].mean(dim=(0, 2, 3))
    return road


@torch.no_grad()
def masks_of(road, frames_bgr, output, align_corners=False):
    scores = road(pixels_of(frames_bgr))[output]
    scores = functional.interpolate(scores, (HEIGHT, WIDTH), mode="bilinear", align_corners=align_corners)
    return scores.argmax(dim=1).numpy()
