"""What the float graph's tensors look like on the calibration frames. Memory does not grow with their number."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.artifact.tensors import Outputs
from ads.base.errors import NonFiniteError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.export.probe import probe
from ads.export.quantise.flat_ends import useful_range
from ads.export.quantise.layers import convolutions, integer_tensors, quantisable_layers, scale_owner
from ads.export.quantise.operators.layer import Layer
from ads.export.quantise.plan import Range
from ads.graph.builder import name_of, shape_of
from ads.spec.card import Card

_BINS = 2048
_MIN_SOME_FRAMES = 24
_PATCHES_PER_LAYER = 16_384
_PATCHES_PER_PRODUCT = 2048


@dataclass(frozen=True)
class Summary:
    """The extremes and the mean of each channel of a tensor, in arrays that broadcast to its shape."""

    low: NDArray[Any]
    high: NDArray[Any]
    mean: NDArray[Any]

    @property
    def range(self) -> Range:
        return min(float(self.low.min()), 0.0), max(float(self.high.max()), 0.0)

    @property
    def channel_means(self) -> NDArray[np.float64]:
        return self.mean.mean(axis=(0, 2, 3))

    def within(self, limits: Range) -> "Summary":
        return Summary(self.low.clip(*limits), self.high.clip(*limits), self.mean)

    def divided_by(self, scales: NDArray[np.float64]) -> "Summary":
        return Summary(self.low / scales, self.high / scales, self.mean / scales)


@dataclass(frozen=True)
class Calibration:
    network: ir.Model
    card: Card
    frames: Frames
    progress: Progress

    @property
    def layers(self) -> list[Layer]:
        return quantisable_layers(self.network.graph)

    def summaries(self, channel_ids: Mapping[str, NDArray[Any]]) -> dict[str, Summary]:
        """Summarise each tensor that is quantised or owns a scale.

        Its channels lie along the axes on which its `channel_ids` differ, and along axis 1 next to a convolution.
        """
        layers = self.layers
        tensors = integer_tensors(self.network.graph, layers)
        ranks = {name_of(value): len(shape_of(value)) for value in (*tensors, *map(scale_owner, tensors))}
        pooled_axes = {name: set(range(rank)) for name, rank in ranks.items()}
        for name in ranks.keys() & channel_ids.keys():
            pooled_axes[name] -= {axis for axis, length in enumerate(channel_ids[name].shape) if length > 1}
        for value in integer_tensors(self.network.graph, convolutions(layers)):
            pooled_axes[name_of(value)].discard(1)
        found: dict[str, Summary] = {}
        for frame in self._run(list(ranks), "Measuring ranges", self.frames):
            for name, tensor in frame.items():
                axes = tuple(pooled_axes[name])
                low = tensor.min(axes, keepdims=True)
                high = tensor.max(axes, keepdims=True)
                if not (np.isfinite(low).all() and np.isfinite(high).all()):
                    raise NonFiniteError(f"The network gives NaN or infinity on {self.frames.description}.")
                mean = tensor.mean(axes, keepdims=True).astype(np.float64) / len(self.frames)
                seen = found.get(name, Summary(low, high, np.zeros(())))
                found[name] = Summary(np.minimum(seen.low, low), np.maximum(seen.high, high), seen.mean + mean)
        for layer in convolutions(layers):
            name = name_of(layer.output)
            found[name] = found[name].within(useful_range(layer.output))
        return found

    def clipped_ranges(self, extremes: Mapping[str, Range], outside: float) -> dict[str, Range]:
        """Return ranges that leave the share `outside` of the values out at each end."""
        counts = {name: np.zeros(_BINS) for name in extremes}
        edges = {name: np.linspace(low, high + 1e-5 * (1 + high), _BINS + 1) for name, (low, high) in extremes.items()}
        for tensors in self._run(list(extremes), "Measuring histograms", self._some_frames()):
            for name, tensor in tensors.items():
                rows = tensor.reshape(-1, tensor.shape[-1])
                counts[name] += cv2.calcHist([rows], [0], None, [_BINS], edges[name][[0, -1]].tolist()).ravel()
        ranges = {}
        for name, histogram in counts.items():
            first, last = np.searchsorted(histogram.cumsum() / histogram.sum(), [outside, 1 - outside])
            ranges[name] = float(edges[name][first]), float(edges[name][last + 1])
        return ranges

    def covariances(self) -> dict[str, NDArray[np.float32]]:
        """Return the covariance of a random sample of each layer's input patches, as groups x taps x taps.

        It is worth having even from far fewer patches than taps, since a wide layer's input varies in few directions.
        """
        rng = np.random.default_rng(0)
        frames = self._some_frames()
        per_frame = math.ceil(_PATCHES_PER_LAYER / len(frames))
        moments = {layer: _Moments() for layer in convolutions(self.layers)}
        if not moments:
            return {}
        for tensors in self._run([name_of(layer.input) for layer in moments], "Measuring correlations", frames):
            for layer, tally in moments.items():
                tally.add(layer.patches(tensors[name_of(layer.input)], per_frame, rng))
        return {layer.name: moments.pop(layer).covariance() for layer in list(moments)}

    def _some_frames(self) -> Frames:
        """Extremes need every frame. A distribution is as clear from fewer."""
        return self.frames.spread(max(len(self.frames) // 3, _MIN_SOME_FRAMES))

    def _run(self, names: Sequence[str], stage: str, frames: Frames) -> Iterator[Outputs]:
        return probe(self.network, self.card, list(dict.fromkeys(names)), tracked(frames, stage, self.progress))


class _Moments:
    """Patches wait until there are enough of them for one efficient matrix product."""

    def __init__(self) -> None:
        self._waiting: list[NDArray[np.float32]] = []
        self._count = 0
        self._sums: Any = 0.0
        self._products: Any = 0.0

    def add(self, patches: NDArray[np.float32]) -> None:
        self._waiting.append(patches)
        if sum(each.shape[1] for each in self._waiting) >= _PATCHES_PER_PRODUCT:
            self._multiply()

    def covariance(self) -> NDArray[np.float32]:
        self._multiply()
        means = self._sums / self._count
        covariance = self._products / self._count - means.swapaxes(1, 2) * means
        # What FP32 lost in that subtraction must not leave a direction with negative variance.
        taps = range(covariance.shape[1])
        covariance[:, taps, taps] += 1e-5 * (means**2).sum(axis=2)
        return covariance

    def _multiply(self) -> None:
        if self._waiting:
            patches = np.concatenate(self._waiting, axis=1)
            self._waiting = []
            self._count += patches.shape[1]
            self._sums += patches.sum(axis=1, keepdims=True)
            self._products += patches.swapaxes(1, 2) @ patches
