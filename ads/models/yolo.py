"""YOLOv3 (Redmon and Farhadi, 2018), and a light network with its heads.

A detector returns N x places x (5 + classes) logits: for each head, row, column and anchor in turn, the box's centre
and size, its objectness, and its classes.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ads.models.backbones import Backbone
from ads.models.layers import conv, conv_bn_relu, separable
from ads.spec.card import MAX_LOG_SIZE, Head

ANCHORS_PER_HEAD = 3
STRIDES = (8, 16, 32)
COCO_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
_SCALE_XY = (
    2.0  # The paper has 1. With 2 a cell can answer for an object in the next one, which triples what it learns from.
)
_PRIOR = 0.01


def heads_for(anchors: Sequence[tuple[float, float]]) -> tuple[Head, ...]:
    """The smallest anchors go to the finest head."""
    ordered = sorted(anchors, key=math.prod)
    groups = (ordered[start : start + ANCHORS_PER_HEAD] for start in range(0, len(ordered), ANCHORS_PER_HEAD))
    return tuple(Head(stride, tuple(group), _SCALE_XY) for stride, group in zip(STRIDES, groups, strict=True))


def as_rows(maps: Sequence[Tensor], classes: int) -> Tensor:
    return torch.cat([each.permute(0, 2, 3, 1).reshape(each.shape[0], -1, 5 + classes) for each in maps], dim=1)


def decode(rows: Tensor, heads: Sequence[Head], height: int, width: int) -> Tensor:
    """The boxes' corners, in the pixels of an input of that size."""
    corners, start = [], 0
    for head in heads:
        shape = (height // head.stride, width // head.stride, len(head.anchors))
        logits, start = rows[:, start : (end := start + math.prod(shape)), :4].unflatten(1, shape), end
        y, x = torch.meshgrid(*(torch.arange(side, device=rows.device) for side in shape[:2]), indexing="ij")
        centres = (
            (logits[..., :2].sigmoid() - 0.5) * head.scale_xy + 0.5 + torch.stack([x, y], -1)[:, :, None]
        ) * head.stride
        # Anchor by anchor, since a CUDA graph cannot capture the copy of a new tensor from the host.
        grown = logits[..., 2:].clamp(max=MAX_LOG_SIZE).exp()
        sides = [grown[..., place, axis] * anchor[axis] for place, anchor in enumerate(head.anchors) for axis in (0, 1)]
        halves = torch.stack(sides, -1).unflatten(-1, (-1, 2)) / 2
        corners.append(torch.cat([centres - halves, centres + halves], -1).flatten(1, 3))
    return torch.cat(corners, dim=1)


class Yolo(nn.Module):
    """A pyramid that goes up from stride 32 to 8, with a head at each of the three."""

    def __init__(
        self,
        classes: int,
        backbone: Backbone,
        stage: Callable[[int, int], tuple[nn.Module, nn.Module, int]],
        widths: Sequence[int],
    ) -> None:
        """`stage` makes a level's body and its head from their input's width and their own, and gives the head's."""
        super().__init__()
        self.backbone, self._classes = backbone, classes
        self.bodies, self.heads, self.narrowing = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (features, width) in enumerate(zip(backbone.widths[:0:-1], widths, strict=True)):
            if level:
                self.narrowing.append(_leaky(widths[level - 1], width, 1))
            body, head, head_width = stage(features + width * bool(level), width)
            self.bodies.append(body)
            self.heads.append(nn.Sequential(head, _predictor(head_width, classes)))

    def forward(self, pixels: Tensor) -> Tensor:
        maps: list[Tensor] = []
        features, *finer = self.backbone(pixels)[:0:-1]
        for level, (body, head) in enumerate(zip(self.bodies, self.heads, strict=True)):
            if level:
                coarse = functional.interpolate(self.narrowing[level - 1](features), scale_factor=2.0)
                features = torch.cat([coarse, finer[level - 1]], dim=1)
            features = body(features)
            maps.insert(0, head(features))
        return as_rows(maps, self._classes)


def yolov3(classes: int, backbone: Backbone) -> Yolo:
    def stage(inputs: int, width: int) -> tuple[nn.Module, nn.Module, int]:
        pairs = (layer for _ in range(2) for layer in (_leaky(width, 2 * width, 3), _leaky(2 * width, width, 1)))
        return nn.Sequential(_leaky(inputs, width, 1), *pairs), _leaky(width, 2 * width, 3), 2 * width

    return Yolo(classes, backbone, stage, (512, 256, 128))


def lite(classes: int, backbone: Backbone) -> Yolo:
    def stage(inputs: int, width: int) -> tuple[nn.Module, nn.Module, int]:
        return nn.Sequential(conv_bn_relu(inputs, width), separable(width, width)), conv_bn_relu(width, width, 3), width

    return Yolo(classes, backbone, stage, (96, 96, 64))


def _leaky(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, True))


@torch.no_grad()
def _predictor(inputs: int, classes: int) -> nn.Conv2d:
    """It starts by saying that objects are rare, or their absence would swamp the first steps."""
    layer = conv(inputs, ANCHORS_PER_HEAD * (5 + classes))
    assert layer.bias is not None
    layer.weight.mul_(0.1)
    layer.bias.view(ANCHORS_PER_HEAD, -1)[:, 4] = math.log(_PRIOR / (1 - _PRIOR))
    return layer
