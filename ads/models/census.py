"""How large a network of the zoo is."""

from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from ads.models import registry
from ads.spec.frame import Size
from ads.spec.origin import Network


@dataclass(frozen=True)
class Census:
    parameters: int
    multiply_adds: int
    """Of the convolutions, for one frame with its padding."""


def take_census(description: Network, classes: int, size: Size) -> Census:
    """Count a network's parameters and multiply-adds from its shapes alone, without running it."""
    padded = size.rounded_up(registry.ZOO[description.name].stride)
    with torch.device("meta"), torch.no_grad():
        network = registry.build(description, classes).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 3, padded.height, padded.width))
    return Census(sum(each.numel() for each in network.parameters()), counter.get_total_flops() // 2)
