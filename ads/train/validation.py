"""Scores a network in training, through the `predict` that bench and the vehicle call. Always in FP32."""

from contextlib import nullcontext

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast, gather_object
from torch import nn

from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames
from ads.heads.accuracy import Accuracy
from ads.heads.registry import for_scoring
from ads.runtimes.pytorch.eager import Eager
from ads.runtimes.pytorch.tf32 import without_tf32
from ads.serve.model import Model
from ads.spec.card import Card
from ads.spec.precision import FP32


def validate(network: nn.Module, frames: Frames, card: Card, accelerator: Accelerator) -> Accuracy | None:
    """Score the network. The processes share the frames, and all use the statistics of the first, which are saved."""
    broadcast(list(network.buffers()))
    heads = for_scoring(card)
    scoring = next(iter(heads.values())).scoring(FP32)
    tally = scoring.accuracy_tally(ClassMap.same(card.labels))
    threads = torch.get_num_threads()
    adapter = Eager(network, card.input, heads, threads, str(accelerator.device), layout=torch.channels_last)
    exactly = without_tf32() if accelerator.device.type == "cuda" else nullcontext()
    with exactly, Model(adapter, heads, "torch") as model:
        for sample in frames[accelerator.process_index :: accelerator.num_processes]:
            tally.add(sample.name, sample.truth, scoring.answer(model.predict(sample.frame_bgr)))
    network.train()
    whole, *others = gather_object([tally])
    for other in others:
        whole.merge(other)
    return whole.result()
