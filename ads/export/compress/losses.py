"""Predicts from the survey what each way of making the network smaller would cost, without running it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray
from torch import Tensor

from ads.export.compress.groups import Channels, Groups, dense_layers
from ads.export.compress.survey import LayerSurvey
from ads.export.compress.window import Window
from ads.export.quantise.operators.conv import Conv
from ads.graph.builder import constant_of

Losses = NDArray[np.float64]
"""By the number of channels that stay, from none to all."""

_DAMPING = 1e-4


@dataclass(frozen=True)
class Forecast:
    by_input_rank: dict[str, Losses]
    """By layer, of projecting its input on fewer channels."""
    by_column_rank: dict[str, Losses]
    """The same for a column of its window."""
    by_output_rank: dict[str, Losses]
    by_width: dict[int, Losses]
    """By group, of removing channels."""
    order: dict[int, Channels]
    """By group, its channels from the most needed to the least."""


def forecast(graph: ir.Graph, groups: Groups, surveys: Mapping[str, LayerSurvey]) -> Forecast:
    found = Forecast({}, {}, {}, {}, {})
    readers = defaultdict(list)
    for layer in dense_layers(graph):
        measured = surveys[layer.name]
        weights = weights_of(layer)
        reliance = input_sensitivity(weights.flatten(1, 2), measured.sensitivity)
        if Window.of(layer).can_split:
            of_columns = input_sensitivity(by_columns(weights), measured.sensitivity)
            found.by_column_rank[layer.name] = _tail_sums(principal_axes(measured.columns, of_columns)[0])
        found.by_input_rank[layer.name] = _tail_sums(principal_axes(measured.inputs, reliance)[0])
        found.by_output_rank[layer.name] = _tail_sums(principal_axes(measured.outputs, measured.sensitivity)[0])
        for group, span in groups.spans(layer.input):
            readers[group].append((measured.inputs[span, span], reliance[span, span]))
    for group in groups.narrowable & readers.keys():
        found.order[group], found.by_width[group] = _removal_order(readers[group])
    return found


def weights_of(layer: Conv) -> Tensor:
    """Return outputs x rows x columns x inputs."""
    return torch.tensor(constant_of(layer.node, 1)).permute(0, 2, 3, 1).contiguous().double()


def by_columns(weights: Tensor) -> Tensor:
    """Return outputs x columns x the inputs of a column."""
    return weights.transpose(1, 2).flatten(2)


def input_sensitivity(weights: Tensor, sensitivity: Tensor) -> Tensor:
    """Carry the sensitivity of a layer's output back to its input. `weights` are outputs x taps x inputs."""
    weighted = (sensitivity @ weights.flatten(1)).view(-1, weights.shape[2])
    return weights.flatten(0, 1).T @ weighted


def damped(moments: Tensor) -> Tensor:
    """A channel that was silent on these frames may not be on others."""
    diagonal = moments.diagonal()
    return moments + torch.diag(_DAMPING * (diagonal + diagonal.mean()) + 1e-30)


def principal_axes(moments: Tensor, sensitivity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Split a tensor into uncorrelated parts of unit size, of which the first matter most to the answers.

    Returns:
        The loss of leaving each part out, the parts x channels that find them, and the channels x parts that put them
        back together.
    """
    root = torch.linalg.cholesky(damped(moments))
    losses, axes = torch.linalg.eigh(root.T @ sensitivity @ root)
    axes = axes.flip(1)
    return (
        losses.flip(0).clamp(min=0),
        torch.linalg.solve_triangular(root, axes.T, upper=False, left=False),
        root @ axes,
    )


def _tail_sums(losses: Tensor) -> Losses:
    return np.append(losses.numpy()[::-1].cumsum()[::-1], 0.0)


def _removal_order(readers: Sequence[tuple[Tensor, Tensor]]) -> tuple[Channels, Losses]:
    """Remove one channel at a time: that which its readers can best work out from the others.

    This is Optimal Brain Surgeon (Hassibi and Stork, 1993) for whole channels. Each reader is given as the moments and
    the sensitivity of its input.
    """
    inverses = torch.stack([torch.linalg.inv(damped(moments)) for moments, _ in readers])
    sensitivities = torch.stack([sensitivity for _, sensitivity in readers])
    is_removed = torch.zeros(inverses.shape[1], dtype=torch.bool)
    removed = []
    losses = []
    for _ in range(len(is_removed)):
        costs = (sensitivities.diagonal(dim1=1, dim2=2) / inverses.diagonal(dim1=1, dim2=2)).sum(dim=0)
        channel = int(costs.masked_fill(is_removed, torch.inf).argmin())
        removed.append(channel)
        losses.append(max(float(costs[channel]), 0.0))
        is_removed[channel] = True
        column = inverses[:, :, [channel]]
        shares = column / column[:, [channel]]
        reliance = sensitivities[:, :, [channel]]
        moved = reliance - shares * reliance[:, [channel]] / 2
        sensitivities.baddbmm_(torch.cat([shares, moved], 2), torch.cat([moved, shares], 2).mT, alpha=-1)
        inverses.baddbmm_(shares, column.mT, alpha=-1)
    return np.array(removed[::-1]), _tail_sums(torch.tensor(losses[::-1], dtype=torch.float64))
