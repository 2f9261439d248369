"""PyTorch on the CPU."""

import torch

from ads.artifact.model_file import ModelFile
from ads.heads.registry import as_references, heads_of
from ads.runtimes.adapter import Settings
from ads.runtimes.pytorch.eager import Eager, round_weights_to_bf16
from ads.runtimes.pytorch.source import load_source


def open_reference(file: ModelFile, settings: Settings) -> Eager:
    return Eager(load_source(file), file.card.input, as_references(file.card), settings.threads)


def open_torch(file: ModelFile, settings: Settings) -> Eager:
    network = load_source(file).to(memory_format=torch.channels_last)
    in_bf16 = settings.precision == "bf16"
    if in_bf16:
        round_weights_to_bf16(network)
    heads = heads_of(file.card)
    adapter = Eager(network, file.card.input, heads, settings.threads, layout=torch.channels_last, in_bf16=in_bf16)
    if settings.compile:
        adapter.compile()
    return adapter
