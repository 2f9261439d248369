"""PyTorch on the CPU."""

import torch

from ads.artifact.model_file import ModelFile
from ads.models import checkpoint
from ads.runtimes.adapter import Settings
from ads.runtimes.pytorch.eager import Eager


def open_reference(file: ModelFile, settings: Settings) -> Eager:
    return Eager(checkpoint.load(file.source_weights(), file.factory).network, file.card, settings.threads)


def open_torch(file: ModelFile, settings: Settings) -> Eager:
    network = checkpoint.load(file.source_weights(), file.factory).network
    adapter = Eager(network, file.card, settings.threads, layout=torch.channels_last)
    if settings.compile:
        adapter.compile()
    return adapter
