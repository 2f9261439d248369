"""PyTorch on the CPU."""

import torch

from ads.artifact.model_file import ModelFile
from ads.heads.registry import as_references, heads_of
from ads.runtimes.adapter import Settings
from ads.runtimes.pytorch.eager import Eager
from ads.runtimes.pytorch.source import load_source


def open_reference(file: ModelFile, settings: Settings) -> Eager:
    return Eager(load_source(file), file.card.input, as_references(file.card), settings.threads)


def open_torch(file: ModelFile, settings: Settings) -> Eager:
    network = load_source(file).to(memory_format=torch.channels_last)
    adapter = Eager(network, file.card.input, heads_of(file.card), settings.threads, layout=torch.channels_last)
    if settings.compile:
        adapter.compile()
    return adapter
