"""Chooses a scale for each channel, so that no outlying channel takes the whole range of its tensor.

A tensor has one step size, which its widest channel sets. Dividing that channel makes the weights that read it larger,
and those share a step size too. SmoothQuant's formula (Xiao et al., 2023) splits the difficulty between the two.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ads.export.quantise.channels import FIXED, Channels
from ads.export.quantise.operators.conv import Conv
from ads.export.quantise.statistics import Summary
from ads.graph.builder import name_of

_MIN_WEIGHT_WIDTH = 1 / 32
_MIN_WIDTH = 1e-3
_STEADY = 0.02
_ROUNDS = 60
_LEARNING_RATE = 0.1
_SHARPNESS = 8


def balancing_scales(
    channels: Channels, summaries: Mapping[str, Summary], layers: Sequence[Conv], strength: float
) -> NDArray[np.float64]:
    """Return what each channel is to be divided by. A `strength` of 1 serves the activations alone."""
    widths = _activation_widths(channels, summaries)
    weights = np.zeros(channels.count)
    for layer in layers:
        ids = channels.ids.get(name_of(layer.input))
        if ids is not None and layer.weights.shape[1] > 1:  # A depthwise layer has a step size for each channel.
            read, found = np.broadcast_arrays(ids.ravel(), _weight_widths(layer))
            np.maximum.at(weights, read, found)
    shared = widths**strength / weights.clip(min=_MIN_WEIGHT_WIDTH) ** (1 - strength)
    scales = np.where(weights > 0, shared, widths)  # Where no weights pay for it, the channels are made equal.
    scales[widths == 0] = 1
    scales[FIXED] = 1
    return scales


def _activation_widths(channels: Channels, summaries: Mapping[str, Summary]) -> NDArray[np.float64]:
    """Return each channel's width as a share of its tensor's range, or 0 if it is in no quantised tensor.

    The tensors of a residual stream share their scales but have other outliers, so a channel's width is its largest in
    any of them. Their ranges are moved until the rounding noise, against the size of the channels, is least.
    """
    rows = []
    for name, summary in summaries.items():
        if name in channels.ids and channels.ids[name].any():
            tensor_ids, peaks = np.broadcast_arrays(channels.ids[name], _peaks(summary))
            if peaks.all():
                rows.append((tensor_ids.ravel(), peaks.ravel()))
    widths = np.zeros(channels.count)
    if not rows:
        return widths
    # From here on, each array has one entry for each channel of each tensor.
    ids, peaks = (np.concatenate(column) for column in zip(*rows, strict=True))
    lengths = np.array([len(row_ids) for row_ids, _ in rows])
    tensors = np.repeat(np.arange(len(rows)), lengths)

    def total_of_its_scale(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(ids, values)[ids].astype(np.float64)

    log_importance = -2 * np.log(peaks) - np.log(lengths[tensors])
    importance = np.exp(total_of_its_scale(log_importance) / np.bincount(ids)[ids])
    ranges = np.array([row_peaks.max() for _, row_peaks in rows])
    for _ in range(_ROUNDS):
        shares = peaks / ranges[tensors]
        widths = np.zeros(channels.count)
        np.maximum.at(widths, ids, shares)
        noise = importance * (widths[ids] * ranges[tensors]) ** 2
        # A wider range adds to its tensor's noise, and lessens that of the channels whose width this tensor sets.
        sets_width = (shares / widths[ids]) ** _SHARPNESS
        relief = sets_width / total_of_its_scale(sets_width) * total_of_its_scale(noise)
        ranges *= (np.bincount(tensors, relief) / np.bincount(tensors, noise)).clip(1 / 4, 4) ** _LEARNING_RATE
    return widths


def _peaks(summary: Summary) -> NDArray[np.float64]:
    """A channel that is silent on most of these frames may not be on others, so it counts as wider than it was seen."""
    peaks = np.maximum(summary.high, -summary.low).astype(np.float64)
    is_steady = np.abs(summary.mean) > _STEADY * peaks
    return np.maximum(peaks, np.where(is_steady, 0, np.median(peaks) / 4) + peaks.max() * _MIN_WIDTH)


def _weight_widths(layer: Conv) -> NDArray[np.float32]:
    """Return how large the weights of each input channel are, against the others of their output channels."""
    peaks = np.abs(layer.weights).max(axis=2)
    shares = peaks / peaks.max(axis=1, keepdims=True).clip(min=1e-12)
    widths = np.sqrt((shares.reshape(layer.groups, -1, shares.shape[1]) ** 2).mean(axis=1)).ravel()
    return (widths / max(widths.max(), 1e-12)).clip(min=1e-6)
