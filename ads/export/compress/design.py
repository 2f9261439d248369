"""Chooses the width of every group and the ranks of every layer, for the least loss in a given time."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.export.compress.groups import Groups, is_convolution, is_depthwise
from ads.export.compress.losses import Forecast
from ads.export.compress.prices import Prices, Work
from ads.export.compress.window import Window
from ads.export.quantise.operators.conv import Conv
from ads.graph.builder import name_of, shape_of

_STEP = 16  # Kernels work on blocks of this many channels.
_SWEEPS = 4
_BISECTIONS = 14
_LOSS_PER_MS = (1e-9, 10.0)
_FUSED = ("Relu", "Clip", "Identity")


@dataclass(frozen=True)
class Ranks:
    """A layer becomes up to three convolutions. A rank of 0 leaves its convolution out."""

    first: int = 0
    """The channels after the first convolution."""
    last: int = 0
    """The channels before the last one, which is a 1x1."""
    by_column: bool = False
    """The first has the window's column, and the second its row. Otherwise they are a 1x1, and the whole window."""


@dataclass(frozen=True)
class Design:
    widths: Mapping[int, int]
    """By group."""
    ranks: Mapping[str, Ranks]
    """By layer."""
    time_ms: float
    loss: float
    """Both are predictions."""


@dataclass(frozen=True)
class _Option:
    ranks: Ranks
    time_ms: float
    loss: float


@dataclass(frozen=True)
class _Options:
    """All those of a layer. Each row of `ranks` has the fields of `Ranks`, and the first leaves the layer whole."""

    ranks: NDArray[np.int64]
    times_ms: NDArray[np.float64]
    losses: NDArray[np.float64]


class Designer:
    def __init__(self, graph: ir.Graph, groups: Groups, forecast: Forecast, prices: Prices) -> None:
        self._groups = groups
        self._forecast = forecast
        self._prices = prices
        self._layers = {layer.name: layer for layer in map(Conv, filter(is_convolution, graph))}
        self._options: dict[tuple[str, int, int], _Options] = {}
        self._touching: dict[int, list[str]] = defaultdict(list)
        for name, layer in self._layers.items():
            for group in {group for end in (layer.input, layer.node.outputs[0]) for group, _ in groups.spans(end)}:
                self._touching[group].append(name)
        # What a channel takes in the operators between the layers. Each reads it and writes it.
        self._channel_ms: dict[int, float] = defaultdict(float)
        for node in graph:
            if node.op_type not in ("Conv", *_FUSED):
                for group, _ in groups.spans(node.outputs[0]):
                    self._channel_ms[group] += 2 * prices.value_ms * _places(node.outputs[0])
        self.whole_ms = self._at_price(0.0).time_ms

    def within(self, time_share: float) -> Design:
        """Return the design with the least loss that takes at most this share of the time, or else the fastest."""
        low, high = _LOSS_PER_MS
        for _ in range(_BISECTIONS):
            middle = math.sqrt(low * high)
            if self._at_price(middle).time_ms <= time_share * self.whole_ms:
                high = middle
            else:
                low = middle
        return self._at_price(high)

    def _at_price(self, loss_per_ms: float) -> Design:
        """Give up a millisecond wherever that costs less than this loss. Each group is settled in turn."""
        widths = dict(self._groups.widths)
        known: dict[tuple[str, int, int], _Option] = {}

        def best_of(name: str, tried: Mapping[int, int]) -> _Option:
            layer = self._layers[name]
            key = (name, self._width(layer.input, tried), self._width(layer.node.outputs[0], tried))
            if key not in known:
                known[key] = self._best_ranks(layer, key[1], key[2], loss_per_ms)
            return known[key]

        def cost(group: int, width: int) -> float:
            options = [best_of(name, {**widths, group: width}) for name in self._touching[group]]
            time_ms = width * self._channel_ms[group] + sum(option.time_ms for option in options)
            return self._forecast.by_width[group][width] + sum(each.loss for each in options) + loss_per_ms * time_ms

        for _ in range(_SWEEPS):
            before = dict(widths)
            for group in self._forecast.by_width:
                costs = {width: cost(group, width) for width in _widths_up_to(self._groups.widths[group])}
                widths[group] = min(costs, key=costs.__getitem__)
            if widths == before:
                break
        options = {name: best_of(name, widths) for name in self._layers}
        return Design(
            {group: width for group, width in widths.items() if width < self._groups.widths[group]},
            {name: option.ranks for name, option in options.items() if option.ranks != Ranks()},
            sum(each.time_ms for each in options.values()) + sum(widths[g] * ms for g, ms in self._channel_ms.items()),
            sum(each.loss for each in options.values())
            + sum(losses[widths[group]] for group, losses in self._forecast.by_width.items()),
        )

    def _width(self, tensor: ir.Value, widths: Mapping[int, int]) -> int:
        return sum(widths[group] for group in self._groups.layouts.get(name_of(tensor), ())) or shape_of(tensor)[1]

    def _best_ranks(self, layer: Conv, inputs: int, outputs: int, loss_per_ms: float) -> _Option:
        key = (layer.name, inputs, outputs)
        if key not in self._options:
            self._options[key] = self._all_options(layer, inputs, outputs)
        options = self._options[key]
        best = int(np.argmin(options.losses + loss_per_ms * options.times_ms))
        first, last, by_column = options.ranks[best].tolist()
        return _Option(Ranks(first, last, bool(by_column)), options.times_ms[best], options.losses[best])

    def _all_options(self, layer: Conv, inputs: int, outputs: int) -> _Options:
        window = Window.of(layer)
        size = shape_of(layer.input)[2:]
        before = math.prod(size)
        after = _places(layer.node.outputs[0])
        price = self._prices.of
        if layer.name not in self._forecast.by_output_rank:
            reads = inputs if is_depthwise(layer) else inputs // layer.groups
            time_ms = price(Work(reads, outputs, window.taps, before, after, is_depthwise(layer)))
            return _Options(np.zeros((1, 3), np.int64), time_ms[None], np.zeros(1))
        firsts = [(0, False)]
        if window.taps > 1:
            firsts += [(rank, False) for rank in range(_STEP, inputs, _STEP)]
        if window.can_split:
            firsts += [(rank, True) for rank in range(_STEP, inputs * window.down.taps // 2, _STEP)]
        lasts = range(0, outputs, _STEP)
        ranks = np.array([(first, last, by_column) for first, by_column in firsts for last in lasts])
        first, last, by_column = ranks.T
        between = np.where(by_column, window.down.outputs(size[0]) * size[1], before)
        first_taps = np.where(by_column, window.down.taps, 1)
        core = Work(
            np.where(first, first, inputs), np.where(last, last, outputs), window.taps // first_taps, between, after
        )
        times_ms = price(core)
        times_ms += np.where(first, price(Work(inputs, first, first_taps, before, between)), 0)
        times_ms += np.where(last, price(Work(last, outputs, 1, after, after)), 0)
        forecast = self._forecast
        losses = np.where(last, forecast.by_output_rank[layer.name][last], 0)
        for is_column, by_rank in enumerate((forecast.by_input_rank, forecast.by_column_rank)):
            chosen = (first > 0) & (by_column == is_column)
            if chosen.any():
                losses[chosen] += by_rank[layer.name][first[chosen]]
        return _Options(ranks, times_ms, losses)


def _widths_up_to(width: int) -> list[int]:
    """The whole width comes first, so that it wins a tie."""
    return [width, *reversed(range(_STEP, width, _STEP))]


def _places(planes: ir.Value) -> int:
    return math.prod(shape_of(planes)[2:])
