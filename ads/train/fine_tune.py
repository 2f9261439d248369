"""A short, gentle run on a network that is already trained."""

import torch
from torch import nn

from ads.base.errors import CheckFailedError
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.datasets.survey import survey
from ads.models.pipeline import Pipeline
from ads.spec.card import Card
from ads.train.batches import Crops, MaskViews, batches
from ads.train.losses import at_size_of, class_weights, cross_entropy
from ads.train.schedule import Budget, rate_factor

_RATE = 5e-5
_BATCH_SIZE = 2


def fine_tune(network: nn.Module, card: Card, frames: Frames, minutes: float, progress: Progress) -> None:
    """In FP32 and on whole frames, since a traced graph has one size and simulates its own rounding."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    weights = class_weights(survey(frames, "Checking train", progress).class_counts).to(device)
    pipeline = Pipeline(network, card.input).to(device)
    optimizer = torch.optim.Adam(network.parameters())
    stream = batches(Crops(MaskViews(frames, card.input.frame_size, card.input.frame_size), seed=0), _BATCH_SIZE)
    budget, spent = Budget(seconds=60 * minutes), 0.0
    while spent < 1:
        optimizer.param_groups[0]["lr"] = _RATE * rate_factor(spent)
        frames_bgr, masks = (tensor.to(device) for tensor in next(stream))
        logits = pipeline(frames_bgr)
        loss = cross_entropy(logits, at_size_of(masks, logits), weights)
        if not loss.isfinite():
            raise CheckFailedError(f"The loss became {loss.item()} in fine-tuning. Export without --qat-minutes.")
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        progress("Fine-tuning", spent := budget.spent(0))
