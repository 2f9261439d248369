"""The weights and the card that a run starts from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ads.base.errors import InputError
from ads.models import checkpoint, registry
from ads.models.backbones import Pretrained
from ads.spec.card import Card, Detector, Input, Labels, Network, Size
from ads.train.recipe import Recipe


@dataclass(frozen=True)
class Start:
    network: Network
    pretrained: Pretrained = True
    checkpoint: Path | None = None
    """Trained weights of this network, for any classes. They take the place of `pretrained`."""

    @property
    def has_trained_encoder(self) -> bool:
        return bool(self.checkpoint or self.pretrained)

    def card(self, labels: Labels, size: Size, recipe: Recipe, detector: Detector | None = None) -> Card:
        spec = checkpoint.read_card(self.checkpoint).input if self.checkpoint else Input(size)
        mean, std = (given if given is None else spec.ordered(given) for given in (recipe.mean, recipe.std))
        spec = replace(spec, size=size, mean=mean or spec.mean, std=std or spec.std)
        entry = registry.ZOO[self.network.name]
        return Card(labels, replace(spec, stride=entry.stride), self.network, task=entry.task, detector=detector)

    def detector(self) -> Detector | None:
        return checkpoint.read_card(self.checkpoint).detector if self.checkpoint else None

    def credits(self) -> tuple[str, ...]:
        origin = self.checkpoint and checkpoint.read_card(self.checkpoint).training
        return origin.credits if origin else ()

    def build(self, labels: Labels) -> nn.Module:
        network = registry.build(self.network, len(labels), self.checkpoint is None and self.pretrained)
        if self.checkpoint is not None:
            source = checkpoint.load(self.checkpoint)
            if source.card.network != self.network:
                raise InputError(
                    f"{self.checkpoint} is {source.card.network}, with its own options. "
                    "With --init, leave out --model, --backbone and --option."
                )
            _transfer(source, network, labels)
        return network


@torch.no_grad()
def _transfer(source: checkpoint.Checkpoint, network: nn.Module, labels: Labels) -> None:
    """Classes of the same name keep what they have learnt, wherever they now stand. The others start afresh."""
    assert source.card.network is not None
    old_places = {name.lower(): place for place, name in enumerate(source.card.labels.names)}
    kept = [(place, old_places[key]) for place, name in enumerate(labels.names) if (key := name.lower()) in old_places]
    # The axes that count classes are those that grow with one class more, which equal sizes alone would not show.
    larger, trained = registry.build(source.card.network, len(labels) + 1).state_dict(), source.network.state_dict()
    for name, tensor in network.state_dict().items():
        axes = [axis for axis in range(tensor.ndim) if tensor.shape[axis] != larger[name].shape[axis]]
        assert axes == list(range(len(axes))), "Classes are counted along a tensor's first axes."
        if not axes:
            tensor.copy_(trained[name])
            continue
        # A detector has a group of channels for each anchor, in which the box comes before the classes.
        groups = len(larger[name]) - len(tensor)
        lead = len(tensor) // groups - len(labels)
        within = (
            torch.tensor([*zip(range(lead), range(lead), strict=True), *np.add(kept, lead).tolist()]).long().view(-1, 2)
        )
        starts = torch.arange(groups)[:, None, None] * torch.tensor([len(tensor), len(trained[name])]) // groups
        to, of = (torch.meshgrid([places] * len(axes), indexing="ij") for places in (starts + within).view(-1, 2).T)
        tensor[to] = trained[name][of]
