"""Measures what each layer of the original reads and writes, and how much the answers depend on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir
import torch
from torch import Tensor

from ads.base.progress import Progress, tracked
from ads.export.compress.groups import dense_layers
from ads.export.compress.objective import Objective
from ads.export.compress.torch_graph import TorchGraph
from ads.export.compress.window import Window
from ads.export.quantise.operators.affine import only_reader
from ads.export.quantise.operators.conv import Conv

_MIN_BLOCKED = 384
_ZERO = torch.zeros(())
_SAMPLES_PER_LAYER = 20_000
# Deep features differ more from scene to scene, so what is fitted to them holds less well on other frames.
_LAST_LAYER_FACTOR = 3
_EVEN_SHARE = 0.3  # Of the weight of a frame's places. The rest goes where the answers depend on the layer.


@dataclass(frozen=True)
class Samples:
    """What one layer of the original gave at some places of one frame."""

    places: Tensor
    weights: Tensor
    sums: Tensor
    """Places x channels. They include the shortcut, if one is added to the layer's output."""


@dataclass
class LayerSurvey:
    """Its matrices are sums over the frames until `survey` has finished."""

    columns: Tensor
    """The weighted mean of the products of the inputs in one column of its window. They go by row, then by channel."""
    outputs: Tensor
    """The same for its output channels, without the bias."""
    sensitivity: Tensor
    """An error e in the output of every place costs a loss of e' S e."""
    rows: int
    """Those of its window."""
    samples: list[Samples] = field(default_factory=list)

    @property
    def inputs(self) -> Tensor:
        """The part of `columns` that is about the middle of the window."""
        channels = len(self.columns) // self.rows
        middle = slice(self.rows // 2 * channels, (self.rows // 2 + 1) * channels)
        return self.columns[middle, middle]


def sum_of(layer: Conv) -> tuple[ir.Value, ir.Value | None]:
    """Return the tensor that a layer is fitted to, and the shortcut within it. The layer can make up for its errors."""
    output = layer.node.outputs[0]
    adder = only_reader(output)
    if adder is None or adder.op_type != "Add":
        return output, None
    shortcut = next(value for value in adder.inputs if value is not output)
    source = None if shortcut is None else shortcut.producer()
    if shortcut is None or source is None or shortcut.shape != output.shape or layer.node.graph is None:
        return output, None
    order = list(layer.node.graph)
    return (adder.outputs[0], shortcut) if order.index(source) < order.index(layer.node) else (output, None)


def at_places(planes: Tensor, places: Tensor) -> Tensor:
    """Return places x channels."""
    return planes[0].flatten(1).T[places]


def survey(
    original: TorchGraph, objective: Objective, frames_pixels: Sequence[Tensor], progress: Progress
) -> dict[str, LayerSurvey]:
    """Return the survey of each dense layer, by its name."""
    layers = dense_layers(original.network.graph)
    generator = torch.Generator().manual_seed(0)
    per_frame = math.ceil(_SAMPLES_PER_LAYER / len(frames_pixels))
    found = {layer.name: LayerSurvey(_ZERO, _ZERO, _ZERO, Window.of(layer).down.taps) for layer in layers}
    for pixels in tracked(frames_pixels, "Measuring what each layer matters", progress):
        tensors = original.start(pixels.clone().requires_grad_())
        seen = dict(tensors)
        for node in original.nodes:
            original.step(node, tensors)
            seen.update(tensors)
        outputs = [seen[layer.node.outputs[0]] for layer in layers]
        probe = objective.probe(original.outputs(tensors), generator)
        gradients = torch.autograd.grad(probe, outputs, materialize_grads=True)
        with torch.no_grad():
            for layer, gradient in zip(layers, gradients, strict=True):
                _add_frame(found[layer.name], layer, seen, gradient[0].flatten(1), per_frame, generator)
    for place, each in enumerate(found.values()):
        total_weight = sum(float(samples.weights.sum()) for samples in each.samples)
        each.columns = each.columns.double() / total_weight
        each.outputs = each.outputs.double() / total_weight
        each.sensitivity = each.sensitivity.double() / len(frames_pixels) * _LAST_LAYER_FACTOR ** (place / len(found))
    return found


def products(rows: Tensor) -> Tensor:
    """Return rows' x rows. It is symmetric, so a large one is worked out in blocks, of which some are copies."""
    if rows.shape[1] < _MIN_BLOCKED:
        return rows.T @ rows
    left, right = rows.chunk(2, dim=1)
    corner = left.T @ right
    return torch.cat([torch.cat([products(left), corner], dim=1), torch.cat([corner.T, products(right)], dim=1)])


def _add_frame(
    found: LayerSurvey,
    layer: Conv,
    seen: dict[ir.Value, Tensor],
    gradient: Tensor,
    count: int,
    generator: torch.Generator,
) -> None:
    """`gradient` is channels x places."""
    energy = gradient.square().sum(dim=0)
    chances = _EVEN_SHARE / len(energy) + (1 - _EVEN_SHARE) * energy / energy.sum().clamp(min=1e-30)
    drawn = torch.multinomial(chances, count, replacement=True, generator=generator)
    places, repeats = drawn.unique(return_counts=True)
    weights = repeats * energy.sum().clamp(min=1e-30) ** 0.5
    read = Window.of(layer).patches(seen[layer.input], places)
    column = read[:, :, read.shape[2] // 2].flatten(1)
    outputs = at_places(seen[layer.node.outputs[0]], places) - torch.tensor(layer.bias)
    found.columns = found.columns + products(column * weights.sqrt()[:, None])
    found.outputs = found.outputs + products(outputs * weights.sqrt()[:, None])
    found.sensitivity = found.sensitivity + products(gradient.T)
    found.samples.append(Samples(places, weights, at_places(seen[sum_of(layer)[0]], places)))
