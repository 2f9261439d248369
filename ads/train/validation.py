"""Scores a network in training, through the `predict` that bench and the vehicle call. Always in FP32."""

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast, gather_object
from torch import nn

from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames
from ads.heads.confusion import Accuracy
from ads.heads.scoring import scoring_for
from ads.runtimes.pytorch.eager import Eager
from ads.serve.model import Model
from ads.spec.card import Card


def validate(network: nn.Module, frames: Frames, card: Card, accelerator: Accelerator) -> Accuracy | None:
    """Each frame is scored by exactly one process, with the statistics of the first, whose weights are saved."""
    broadcast(list(network.buffers()))
    card, scoring = card.for_scoring(), scoring_for(card)
    tally = scoring.accuracy_tally(ClassMap.same(card.labels))
    adapter = Eager(
        network, card, torch.get_num_threads(), str(accelerator.device), layout=torch.channels_last, is_placed=True
    )
    with Model(adapter, card, "torch") as model:
        for sample in frames[accelerator.process_index :: accelerator.num_processes]:
            tally.add(sample, scoring.answer(model.predict(sample.frame_bgr)))
    network.train()
    whole, *others = gather_object([tally])
    for other in others:
        whole.merge(other)
    return whole.result()
