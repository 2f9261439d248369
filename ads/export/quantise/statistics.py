"""What the float graph's tensors look like on the calibration frames. Memory does not grow with their number."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads.artifact.tensors import Outputs
from ads.base.errors import NonFiniteError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.export.probe import probe
from ads.export.quantise.layers import Layer, integer_tensors, quantisable_layers, scale_owner
from ads.export.quantise.plan import Range
from ads.graph.builder import name_of
from ads.spec.card import Card

_BINS = 2048
_PATCHES_PER_LAYER = 16_384
_PATCHES_PER_PRODUCT = 2048


@dataclass(frozen=True)
class Calibration:
    network: ir.Model
    card: Card
    frames: Frames
    progress: Progress

    @property
    def layers(self) -> list[Layer]:
        return quantisable_layers(self.network.graph)

    def extremes_and_means(self) -> tuple[dict[str, Range], dict[str, NDArray[np.float64]]]:
        """Return the full range of each tensor that owns a scale, and the mean of each layer's input channels."""
        owners = [name_of(scale_owner(value)) for value in integer_tensors(self.network.graph, self.layers)]
        inputs = {layer.name: name_of(layer.input) for layer in self.layers}
        extremes = dict.fromkeys(owners, (0.0, 0.0))
        means: dict[str, Any] = dict.fromkeys(inputs, 0.0)
        for tensors in self._run([*owners, *inputs.values()], "Measuring ranges"):
            for name, (low, high) in extremes.items():
                seen = float(tensors[name].min()), float(tensors[name].max())
                if not np.isfinite(seen).all():
                    raise NonFiniteError(f"The network gives NaN or infinity on {self.frames.description}.")
                extremes[name] = min(low, seen[0]), max(high, seen[1])
            for layer, name in inputs.items():
                means[layer] += tensors[name].mean(axis=(0, 2, 3)).astype(np.float64) / len(self.frames)
        return extremes, means

    def clipped_ranges(self, extremes: Mapping[str, Range], outside: float) -> dict[str, Range]:
        """Return ranges that leave the share `outside` of the values out at each end."""
        counts = {name: np.zeros(_BINS) for name in extremes}
        edges = {name: np.linspace(low, high + 1e-5 * (1 + high), _BINS + 1) for name, (low, high) in extremes.items()}
        for tensors in self._run(list(extremes), "Measuring histograms"):
            for name, tensor in tensors.items():
                rows = tensor.reshape(-1, tensor.shape[-1])
                counts[name] += cv2.calcHist([rows], [0], None, [_BINS], edges[name][[0, -1]].tolist()).ravel()
        ranges = {}
        for name, histogram in counts.items():
            first, last = np.searchsorted(histogram.cumsum() / histogram.sum(), [outside, 1 - outside])
            ranges[name] = float(edges[name][first]), float(edges[name][last + 1])
        return ranges

    def covariances(self) -> dict[str, NDArray[np.float32]]:
        """Return the covariance of a random sample of each layer's input patches, as groups x taps x taps."""
        rng = np.random.default_rng(0)
        per_frame = math.ceil(_PATCHES_PER_LAYER / len(self.frames))
        moments = {layer: _Moments() for layer in self.layers}
        for tensors in self._run([name_of(layer.input) for layer in moments], "Measuring correlations"):
            for layer, tally in moments.items():
                tally.add(_patches(layer, tensors[name_of(layer.input)][0], per_frame, rng))
        return {layer.name: moments.pop(layer).covariance() for layer in list(moments)}

    def _run(self, names: Sequence[str], stage: str) -> Iterator[Outputs]:
        return probe(self.network, self.card, list(dict.fromkeys(names)), tracked(self.frames, stage, self.progress))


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


def _patches(layer: Layer, planes: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Sample patches of a layer's input as groups x patches x taps, with the taps in the order of its weights."""
    top, left, bottom, right = layer.node.attributes.get_ints("pads", (0, 0, 0, 0))
    dilations = np.array(layer.node.attributes.get_ints("dilations", (1, 1)))
    reach = (np.array(layer.weights.shape[2:]) - 1) * dilations + 1
    padded = np.pad(planes, ((0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, tuple(reach), axis=(1, 2))[..., :: dilations[0], :: dilations[1]]
    places = windows.shape[1] * windows.shape[2]
    rows, columns = np.divmod(rng.choice(places, min(count, places), replace=False), windows.shape[2])
    return windows[:, rows, columns].swapaxes(0, 1).reshape(len(rows), layer.groups, -1).swapaxes(0, 1)
