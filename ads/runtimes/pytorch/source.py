"""Builds the network that a file was made from."""

import torch
from torch import nn

from ads.artifact.model_file import ModelFile
from ads.heads.in_torch import OwnNetwork
from ads.models import checkpoint
from ads.models.own import call_factory


def load_source(file: ModelFile) -> nn.Module:
    """Return the network in eval mode, in FP32 on the CPU. A user's own module needs the file's `factory`."""
    weights = file.source_weights()
    if file.factory is None:
        return checkpoint.load(weights).network
    with torch.random.fork_rng(devices=[]):  # Initialising weights must not move the caller's seed.
        network = OwnNetwork(call_factory(file.factory).cpu().float(), file.card)
    return checkpoint.fill(network, weights, f"{file.factory}. Name the factory that was exported")
