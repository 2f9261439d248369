"""Gives an untrained network weights under which every layer matters and every class shows."""

import torch
from torch import nn

from benchmarks.architectures_list import CLASSES

_LAYERS = (nn.Conv2d, nn.Linear)


@torch.no_grad()
def seeded(build, pixels):
    """Return the network in eval mode, with the statistics of `pixels` in its batch norms."""
    torch.manual_seed(0)
    network = build().eval()
    _draw_weights(network)
    norms = [each for each in network.modules() if getattr(each, "running_var", None) is not None]
    scores = []
    hooks = [norm.register_forward_pre_hook(_take_statistics) for norm in norms]
    for layer in network.modules():
        if isinstance(layer, _LAYERS) and len(layer.weight) in (CLASSES, CLASSES + 1):
            hooks.append(layer.register_forward_hook(lambda layer, _, output: scores.append((layer, output))))
    network(pixels)
    for hook in hooks:
        hook.remove()
    _level_classes(*scores[-1])
    return network


def _draw_weights(network):
    """Libraries start many weights at or near zero, which would hide whole blocks from the check."""
    for layer in network.modules():
        if isinstance(layer, _LAYERS):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5)
        elif isinstance(layer, nn.Embedding):
            layer.weight.normal_()
    for name, weight in network.named_parameters():
        if weight.abs().max() < 1e-3 and not name.endswith("bias"):
            weight.normal_(0, 0.3)


def _take_statistics(norm, inputs):
    by_channel = inputs[0].transpose(0, 1).flatten(1)
    variance = by_channel.var(1)
    norm.running_mean.copy_(by_channel.mean(1))
    norm.running_var.copy_(variance + 0.01 * variance.mean())  # A dead channel must not become a loud one.
    # With half of each channel cut off by its ReLU, a random network amplifies any noise at every layer, as no trained
    # one does.
    norm.bias.fill_(1.5)


def _level_classes(classifier, scores):
    """Give each class's score a mean of 0 and a deviation of 2."""
    by_class = scores.transpose(0, 1 if isinstance(classifier, nn.Conv2d) else -1).flatten(1)
    gain = 2 / by_class.std(1)
    classifier.weight.mul_(gain.reshape(-1, *[1] * (classifier.weight.ndim - 1)))
    classifier.bias.sub_(by_class.mean(1)).mul_(gain)
