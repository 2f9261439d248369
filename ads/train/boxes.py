"""What is particular to training a detector: its anchors, its augmentation and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, complete_box_iou_loss

from ads.datasets.dataset import Frames
from ads.imaging.images import Frame, resize_frame, size_of
from ads.models.pipeline import Pipeline
from ads.models.yolo import COCO_ANCHORS, decode
from ads.spec.card import Card, Head, Size
from ads.train.augment import PADDING, jitter

_MAX_BOXES = 300
_SCALES = (0.7, 1.4)
_MOSAIC_SHARE = 0.5
_MIN_SIDE, _MIN_VISIBLE = 2, 0.3
_MAX_ANCHOR_RATIO = 2.5
_IGNORE_OVERLAP = 0.5
_BOX_WEIGHT = 3.0


def fit_anchors(sides: NDArray[np.float64], count: int = len(COCO_ANCHORS)) -> list[tuple[float, float]]:
    """k-means on overlap, as in YOLOv2. It starts from the quantiles of area, so it needs no seed."""
    ordered = sides[np.argsort(sides.prod(axis=1))].clip(min=_MIN_SIDE)
    anchors = ordered[((np.arange(count) + 0.5) * len(ordered) / count).astype(int)]
    for _ in range(50):
        shared = np.minimum(ordered[:, None], anchors).prod(axis=2)
        nearest = (shared / (ordered.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)).argmax(axis=1)
        for place in np.unique(nearest):
            anchors[place] = np.exp(np.log(ordered[nearest == place]).mean(axis=0))
    return [(width, height) for width, height in anchors.round(1).tolist()]


@dataclass(frozen=True)
class BoxViews:
    """A frame, and rows of a box's corners and class. Rows of the class -1 fill up, and -2 marks what is ignored."""

    frames: Frames
    size: Size
    crop: Size
    varied: bool

    def __call__(self, index: int, rng: np.random.Generator) -> tuple[Frame, NDArray[np.float32]]:
        windows = [(0, 0, *self.crop)]
        if self.varied and rng.random() < _MOSAIC_SHARE:
            (x, y), (right, bottom) = (rng.uniform(0.3, 0.7, 2) * self.crop).astype(int), self.crop
            windows = [(0, 0, x, y), (x, 0, right, y), (0, y, x, bottom), (x, y, right, bottom)]
        canvas, parts = np.full((*self.crop[::-1], 3), PADDING, np.uint8), []
        for (left, top, right, bottom), each in zip(
            windows, (index, *rng.integers(len(self.frames), size=3)), strict=False
        ):
            parts.append(
                self._paste(int(each), canvas[top:bottom, left:right], rng) + np.array([left, top, left, top, 0])
            )
        rows, targets = np.concatenate(parts)[:_MAX_BOXES], np.full((_MAX_BOXES, 5), -1, np.float32)
        targets[: len(rows)] = rows
        return canvas, targets

    def _paste(self, index: int, window: Frame, rng: np.random.Generator) -> NDArray[np.float64]:
        sample, room = self.frames.read(index), size_of(window)
        scale = np.exp(rng.uniform(*np.log(_SCALES))) if self.varied else 1
        scaled = Size(*(max(1, round(side * scale)) for side in self.size))
        assert sample.boxes is not None
        frame_bgr, boxes = (
            resize_frame(sample.frame_bgr, scaled),
            sample.boxes.scaled(*np.divide(scaled, size_of(sample.frame_bgr))),
        )
        corners = boxes.xyxy
        if self.varied and rng.random() < 0.5:
            frame_bgr, corners = frame_bgr[:, ::-1], corners[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (scaled.width, 0) * 2
        left, top = (rng.integers(max(have - want, 0) + 1) for have, want in zip(scaled, room, strict=True))
        part = np.ascontiguousarray(frame_bgr[top : top + room.height, left : left + room.width])
        window[: part.shape[0], : part.shape[1]] = jitter(part, rng) if self.varied else part
        cut = (corners - (left, top) * 2).clip(0, size_of(part) * 2)
        sides, whole = cut[:, 2:] - cut[:, :2], (corners[:, 2:] - corners[:, :2]).prod(axis=1)
        is_poor = boxes.ignored | (sides.min(axis=1) < _MIN_SIDE) | (sides.prod(axis=1) < _MIN_VISIBLE * whole)
        return np.column_stack([cut, np.where(is_poor, -2, boxes.class_ids)])[sides.min(axis=1) > 0]


class BoxObjective(nn.Module):
    """CIoU for boxes, and binary cross-entropy for objectness and classes, each for one answering place."""

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__()
        assert card.detector is not None
        self.pipeline, self._heads = Pipeline(network, card.input, torch.channels_last), card.detector.heads
        self.to(memory_format=torch.channels_last)

    @property
    def network(self) -> nn.Module:
        return self.pipeline.network

    def forward(self, frames_bgr: Tensor, targets: Tensor) -> Tensor:
        logits = self.pipeline(frames_bgr).float()
        width, height = Size(*frames_bgr.shape[2:0:-1]).rounded_up(self.pipeline.preprocess.spec.stride)
        with torch.autocast(logits.device.type, enabled=False):
            corners = decode(logits, self._heads, height, width)
            frames, slots = (targets[..., 4] >= 0).nonzero(as_tuple=True)
            truth = targets[frames, slots]
            chosen, places = _assign(truth[:, :4], frames, self._heads, height, width)
            at, truth = (frames[chosen], places), truth[chosen]
            box_loss = complete_box_iou_loss(corners[at], truth[:, :4])
            classes = functional.one_hot(truth[:, 4].long(), logits.shape[-1] - 5).float()
            class_loss = functional.binary_cross_entropy_with_logits(logits[at][:, 5:], classes, reduction="sum")
            with torch.no_grad():
                counted = torch.stack([_is_background(*each) for each in zip(corners, targets, strict=True)]).float()
                wanted = torch.zeros_like(counted)
                # A better box should score higher, so that suppression keeps it.
                wanted[at], counted[at] = 0.5 + 0.5 * (1 - box_loss).clamp(min=0), 1
            object_loss = functional.binary_cross_entropy_with_logits(logits[..., 4], wanted, counted, reduction="sum")
        return (_BOX_WEIGHT * box_loss.sum() + class_loss + object_loss) / max(len(truth), 8 * len(targets))


def _is_background(corners: Tensor, targets: Tensor) -> Tensor:
    """As in the paper, a place that finds an object which is not its own is left alone. So is one inside a crowd."""
    real, ignored = targets[targets[:, 4] >= 0, :4], targets[targets[:, 4] == -2, :4]
    centres = ((corners[:, :2] + corners[:, 2:]) / 2)[:, None]
    inside = ((centres >= ignored[:, :2]) & (centres <= ignored[:, 2:])).all(dim=2).any(dim=1)
    return ~(inside | (box_iou(corners, real) > _IGNORE_OVERLAP).any(dim=1))


def _assign(truth: Tensor, frames: Tensor, heads: Sequence[Head], height: int, width: int) -> tuple[Tensor, Tensor]:
    """Pairs of a box and a place: its best anchor and any close one, in its own cell and in the two nearest.

    A place that several boxes want goes to the one that is nearest to it.
    """
    centres, sides = (truth[:, :2] + truth[:, 2:]) / 2, truth[:, 2:] - truth[:, :2]
    anchors = truth.new_tensor([anchor for head in heads for anchor in head.anchors])
    misfit = (sides[:, None] / anchors).log().abs().amax(dim=2)
    fits = (misfit < np.log(_MAX_ANCHOR_RATIO)) | (misfit == misfit.amin(dim=1, keepdim=True))
    found, start = [], 0
    for head, fitting in zip(heads, fits.split([len(head.anchors) for head in heads], dim=1), strict=True):
        grid = truth.new_tensor([width // head.stride, height // head.stride])
        boxes, slots = fitting.nonzero(as_tuple=True)
        exact = centres[boxes] / head.stride
        for step in ((0, 0), (1, 0), (0, 1)):
            cells = exact.floor() + torch.where(exact % 1 < 0.5, -1, 1) * truth.new_tensor(step)
            places = start + (cells[:, 1] * grid[0] + cells[:, 0]).long() * len(head.anchors) + slots
            inside = ((cells >= 0) & (cells < grid)).all(dim=1)
            found.append([each[inside] for each in (boxes, places, (exact - cells - 0.5).norm(dim=1))])
        start += int(grid.prod()) * len(head.anchors)
    boxes, places, distances = map(torch.cat, zip(*found, strict=True))
    keys, nearest = places + start * frames[boxes], distances.argsort(stable=True)
    order = nearest[keys[nearest].argsort(stable=True)]
    firsts = order[keys[order].diff(prepend=keys.new_tensor([-1])) != 0]
    return boxes[firsts], places[firsts]
