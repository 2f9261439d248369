"""Class-weighted cross-entropy, and the Dice loss."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ads.imaging.images import IGNORE

_DICE_SMOOTHING = 1.0


def class_weights(class_pixels: NDArray[np.int64]) -> Tensor:
    """Return ENet's weights, 1 / ln(1.1 + share). A rare class is worth at most about 10 common ones."""
    return torch.tensor(1 / np.log(1.1 + class_pixels / class_pixels.sum()), dtype=torch.float32)


def at_size_of(masks: Tensor, logits: Tensor) -> Tensor:
    return functional.interpolate(masks[:, None], logits.shape[-2:], mode="nearest-exact")[:, 0]


def cross_entropy(logits: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over labelled pixels. A batch with none gives 0, where torch's mean gives NaN."""
    targets = masks.long()
    total = functional.cross_entropy(logits.float(), targets, weights, ignore_index=IGNORE, reduction="sum")
    weight_of_id = functional.pad(weights, (0, IGNORE + 1 - len(weights)))
    return total / weight_of_id[targets].sum().clamp(min=1e-6)


def dice(logits: Tensor, masks: Tensor) -> Tensor:
    """Return 1 minus the soft overlap, averaged over the batch's classes. Like IoU, it counts a small class in full."""
    shares = logits.float().softmax(dim=1)
    truth = masks[:, None] == torch.arange(logits.shape[1], device=masks.device).view(1, -1, 1, 1)
    is_labelled = (masks != IGNORE)[:, None]
    hits = (shares * truth).sum((0, 2, 3))
    predicted = (shares * is_labelled).sum((0, 2, 3))
    labelled = truth.sum((0, 2, 3))
    missed = 1 - (2 * hits + _DICE_SMOOTHING) / (predicted + labelled + _DICE_SMOOTHING)
    is_present = labelled > 0
    return torch.where(is_present, missed, 0).sum() / is_present.sum().clamp(min=1)
