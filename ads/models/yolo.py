"""YOLOv3 (Redmon and Farhadi, 2018), and a light network that predicts at the same scales.

A detector returns N x places x (5 + classes) logits: for each scale, row, column and anchor in turn, the box's centre
and size, its objectness, and its classes.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ads.models.backbones import Backbone
from ads.models.layers import conv, conv_bn_relu, separable
from ads.spec.detector import MAX_LOG_SIZE, Scale

ANCHORS_PER_SCALE = 3
STRIDES = (8, 16, 32)
COCO_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
# The paper has 1. With 2 a cell can answer for an object in the next one, which triples what it learns from.
_SCALE_XY = 2.0
_PRIOR = 0.01


def scales_for(anchors: Sequence[tuple[float, float]]) -> tuple[Scale, ...]:
    """Share the anchors among the three scales. The smallest go to the finest scale."""
    ordered = sorted(anchors, key=math.prod)
    groups = (ordered[start : start + ANCHORS_PER_SCALE] for start in range(0, len(ordered), ANCHORS_PER_SCALE))
    return tuple(Scale(stride, tuple(group), _SCALE_XY) for stride, group in zip(STRIDES, groups, strict=True))


def as_rows(maps: Sequence[Tensor], classes: int) -> Tensor:
    return torch.cat([each.permute(0, 2, 3, 1).reshape(each.shape[0], -1, 5 + classes) for each in maps], dim=1)


def decode(rows: Tensor, scales: Sequence[Scale], height: int, width: int) -> Tensor:
    """Return the boxes' corners, in the pixels of an input of that size."""
    corners = []
    start = 0
    for scale in scales:
        shape = (height // scale.stride, width // scale.stride, len(scale.anchors))
        end = start + math.prod(shape)
        logits = rows[:, start:end, :4].unflatten(1, shape)
        start = end
        y, x = torch.meshgrid(*(torch.arange(side, device=rows.device) for side in shape[:2]), indexing="ij")
        within_cell = (logits[..., :2].sigmoid() - 0.5) * scale.scale_xy + 0.5
        centres = (within_cell + torch.stack([x, y], -1)[:, :, None]) * scale.stride
        # Anchor by anchor, since a CUDA graph cannot capture the copy of a new tensor from the host.
        grown = logits[..., 2:].clamp(max=MAX_LOG_SIZE).exp()
        sides = []
        for place, (anchor_width, anchor_height) in enumerate(scale.anchors):
            sides += [grown[..., place, 0] * anchor_width, grown[..., place, 1] * anchor_height]
        halves = torch.stack(sides, -1).unflatten(-1, (-1, 2)) / 2
        corners.append(torch.cat([centres - halves, centres + halves], -1).flatten(1, 3))
    return torch.cat(corners, dim=1)


class Yolo(nn.Module):
    """A pyramid that goes up from stride 32 to 8, and predicts at each of the three scales."""

    def __init__(
        self,
        classes: int,
        backbone: Backbone,
        stage: Callable[[int, int], tuple[nn.Module, nn.Module, int]],
        widths: Sequence[int],
    ) -> None:
        """`stage` takes a level's input width and its own. It returns its body, its last layer and that one's width."""
        super().__init__()
        self.backbone = backbone
        self._classes = classes
        self.bodies = nn.ModuleList()
        self.heads = nn.ModuleList()  # One for each scale. Saved weights hold the name "heads".
        self.narrowing = nn.ModuleList()
        for level, (inputs, width) in enumerate(zip(backbone.widths[:0:-1], widths, strict=True)):
            if level > 0:
                self.narrowing.append(_leaky(widths[level - 1], width, 1))
                inputs += width
            body, last, last_width = stage(inputs, width)
            self.bodies.append(body)
            self.heads.append(nn.Sequential(last, _predictor(last_width, classes)))

    def forward(self, pixels: Tensor) -> Tensor:
        maps: list[Tensor] = []
        features, *finer = self.backbone(pixels)[:0:-1]
        for level, (body, predict) in enumerate(zip(self.bodies, self.heads, strict=True)):
            if level > 0:
                coarse = functional.interpolate(self.narrowing[level - 1](features), scale_factor=2.0)
                features = torch.cat([coarse, finer[level - 1]], dim=1)
            features = body(features)
            maps.insert(0, predict(features))
        return as_rows(maps, self._classes)


def yolov3(classes: int, backbone: Backbone) -> Yolo:
    def stage(inputs: int, width: int) -> tuple[nn.Module, nn.Module, int]:
        layers = [_leaky(inputs, width, 1)]
        for _ in range(2):
            layers += [_leaky(width, 2 * width, 3), _leaky(2 * width, width, 1)]
        return nn.Sequential(*layers), _leaky(width, 2 * width, 3), 2 * width

    return Yolo(classes, backbone, stage, (512, 256, 128))


def lite(classes: int, backbone: Backbone) -> Yolo:
    def stage(inputs: int, width: int) -> tuple[nn.Module, nn.Module, int]:
        body = nn.Sequential(conv_bn_relu(inputs, width), separable(width, width))
        return body, conv_bn_relu(width, width, 3), width

    return Yolo(classes, backbone, stage, (96, 96, 64))


def _leaky(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, True))


@torch.no_grad()
def _predictor(inputs: int, classes: int) -> nn.Conv2d:
    """Return a scale's last layer. It starts by saying that objects are rare, or their absence would swamp the loss."""
    layer = conv(inputs, ANCHORS_PER_SCALE * (5 + classes))
    layer.weight.mul_(0.1)
    layer.get_parameter("bias").view(ANCHORS_PER_SCALE, -1)[:, 4] = math.log(_PRIOR / (1 - _PRIOR))
    return layer
