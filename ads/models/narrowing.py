"""Gives a network of the zoo the widths that pruning left it with, so that its weights fit again."""

from collections.abc import Mapping

from torch import nn

from ads.base.errors import InputError
from ads.models.layers import AuxiliaryPoint


def widths_of(network: nn.Module) -> dict[str, tuple[int, int]]:
    """Return the input and output channels of each layer that pruning can narrow."""
    widths = {}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            widths[name] = layer.in_channels, layer.out_channels
        elif isinstance(layer, nn.BatchNorm2d):
            widths[name] = layer.num_features, layer.num_features
        elif isinstance(layer, AuxiliaryPoint):
            widths[name] = layer.width, layer.width
    return widths


def narrow(network: nn.Module, removed: Mapping[str, tuple[int, int]]) -> nn.Module:
    """Remove so many input and output channels from the named layers, in place. Each layer keeps its first channels."""
    widths = widths_of(network)
    for name, counts in removed.items():
        if name not in widths or not all(0 <= count < width for count, width in zip(counts, widths[name], strict=True)):
            raise InputError(f"The card's pruning of {name} does not fit the network. Copy the file again.")
        layer = network.get_submodule(name)
        inputs = widths[name][0] - counts[0]
        outputs = widths[name][1] - counts[1]
        if isinstance(layer, nn.Conv2d):
            is_depthwise = layer.groups > 1 and layer.groups == layer.in_channels
            if is_depthwise:
                layer.groups = inputs
            layer.in_channels, layer.out_channels = inputs, outputs
            layer.weight = nn.Parameter(layer.weight[:, : inputs // layer.groups].detach())
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = outputs
        elif isinstance(layer, AuxiliaryPoint):
            layer.width = outputs
        for key, parameter in list(layer.named_parameters(recurse=False)):
            setattr(layer, key, nn.Parameter(parameter[:outputs].detach().clone()))
        for key, buffer in list(layer.named_buffers(recurse=False)):
            setattr(layer, key, buffer[:outputs].clone() if buffer.ndim else buffer)
    return network
