"""The seam between the tasks, for training: the card, the views of the data, and what is minimised."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ads.base.errors import InputError
from ads.datasets.dataset import Frames
from ads.datasets.survey import Survey
from ads.heads.boxes.accuracy import require_box_metrics
from ads.models.registry import Entry
from ads.models.yolo import COCO_ANCHORS, heads_for
from ads.spec.card import Card, Detector, Size
from ads.train.batches import MaskViews, Views
from ads.train.losses import class_weights
from ads.train.masks import Objective
from ads.train.recipe import Recipe
from ads.train.start import Start

_DETECTOR_SIZE = Size(416, 416)


@dataclass(frozen=True)
class Segmenting:
    entry: Entry
    recipe: Recipe
    found: Survey

    def card(self, start: Start, frames: Frames) -> Card:
        assert frames.labels is not None
        return start.card(frames.labels, self.recipe.size or self.found.commonest_size, self.recipe)

    def views(self, frames: Frames, card: Card) -> Views:
        crop = self.recipe.crop or Size(*(min(side, self.entry.crop_side) for side in card.input.size))
        return MaskViews(frames, card.input.size, crop, self.recipe.augment)

    def objective(self, network: nn.Module, card: Card) -> Any:
        weights = class_weights(self.found.class_counts) if self.recipe.class_weights else torch.ones(len(card.labels))
        return Objective(network, card, weights, self.recipe, self.entry.loss_stride)


@dataclass(frozen=True)
class Detecting(Segmenting):
    def card(self, start: Start, frames: Frames) -> Card:
        from ads.train.boxes import fit_anchors

        require_box_metrics()
        if self.recipe.dice_weight:
            raise InputError("The Dice loss is for masks. Leave out --dice-weight.")
        assert frames.labels is not None
        size = self.recipe.size or _DETECTOR_SIZE
        anchors = fit_anchors(self.found.box_sides * np.array(size)) if self.recipe.fit_anchors else COCO_ANCHORS
        detector = start.detector() or Detector(heads_for(anchors))  # Trained heads keep their anchors.
        return start.card(frames.labels, size, self.recipe, detector)

    def views(self, frames: Frames, card: Card) -> Views:
        from ads.train.boxes import BoxViews

        return BoxViews(frames, card.input.size, self.recipe.crop or card.input.size, self.recipe.augment)

    def objective(self, network: nn.Module, card: Card) -> Any:
        from ads.train.boxes import BoxObjective

        return BoxObjective(network, card)


TASKS = {"segmentation": Segmenting, "detection": Detecting}
