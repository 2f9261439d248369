"""Builds the network of a design. Going forward, each layer is fitted to give what the original's gave.

A layer is fitted from what the smaller network really feeds it, so it also makes up for the errors before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from ads.base.progress import Progress
from ads.export.compress.design import Design, Ranks
from ads.export.compress.groups import Channels, Groups, dense_layers
from ads.export.compress.losses import by_columns, damped, input_sensitivity, principal_axes, weights_of
from ads.export.compress.survey import LayerSurvey, at_places, products, sum_of
from ads.export.compress.torch_graph import Tensors, TorchGraph
from ads.export.compress.torch_operators import convolve
from ads.export.compress.window import Window
from ads.export.quantise.operators.affine import only_reader
from ads.export.quantise.operators.conv import Conv
from ads.export.quantise.operators.layer import convolution
from ads.graph.builder import Builder, replace, shape_of, tidy, typed

_RIDGE = 0.7
_RELU_ROUNDS = 2


@dataclass(frozen=True)
class _Factor:
    """One of the convolutions that take a layer's place."""

    suffix: str
    """What follows the layer's name in its own."""
    window: Window
    weights: Tensor
    """Outputs x the inputs of the window, which go by row, column and channel."""
    bias: Tensor | None = None

    @property
    def kernel(self) -> Tensor:
        rows = self.window.down.taps
        return self.weights.reshape(len(self.weights), rows, self.window.across.taps, -1).permute(0, 3, 1, 2)

    def __call__(self, planes: Tensor) -> Tensor:
        node = ir.node("Conv", [], self.window.attributes())
        return convolve(node, planes, self.kernel, self.bias)


@torch.no_grad()
def refitted(
    original: ir.Model,
    groups: Groups,
    order: Mapping[int, Channels],
    surveys: Mapping[str, LayerSurvey],
    design: Design,
    frames_pixels: Sequence[Tensor],
    progress: Progress,
) -> ir.Model:
    """`frames_pixels` are those of the survey."""
    kept = {group: np.sort(order[group][:width]) for group, width in design.widths.items()}
    originals = {layer.name: layer for layer in dense_layers(original.graph)}
    model = groups.narrowed(original, kept)
    graph = TorchGraph(model)
    frames = [graph.start(pixels) for pixels in frames_pixels]
    layers = {layer.node: layer for layer in dense_layers(model.graph) if layer.name in surveys}
    fitted: dict[Conv, list[_Factor]] = {}
    for node in graph.nodes:
        if len(fitted) == len(layers):
            break
        if node not in layers:
            for tensors in frames:
                graph.step(node, tensors)
            continue
        progress("Fitting a smaller network", len(fitted) / len(layers))
        layer = layers[node]
        was = originals[layer.name]
        inputs, outputs = (torch.tensor(groups.kept_channels(end, kept)) for end in (was.input, was.node.outputs[0]))
        fit = _LayerFit(layer, was, surveys[layer.name], inputs, outputs, design.ranks.get(layer.name, Ranks()))
        planes = [_through(fit.first, tensors[layer.input]) for tensors in frames]
        others = fit.others(planes, frames)
        fitted[layer] = [*fit.first, *others]
        for tensors in frames:
            graph.advance(node, tensors, [_through(others, planes.pop(0))])
    for layer, factors in fitted.items():
        _write(Builder(model.graph, after=layer.node), layer, factors)
    tidy(model)
    return model


class _LayerFit:
    """`inputs` and `outputs` are the channels of the original layer that stay."""

    def __init__(
        self, layer: Conv, original: Conv, measured: LayerSurvey, inputs: Tensor, outputs: Tensor, ranks: Ranks
    ) -> None:
        self._layer = layer
        self._samples = measured.samples
        self._outputs = outputs
        self._last_rank = ranks.last
        self._sensitivity = measured.sensitivity[outputs][:, outputs]
        self._window = Window.of(layer)
        self.first: list[_Factor] = []
        """It has the first of the three convolutions, if there is one. That is not fitted."""
        # The fit starts from the original's weights, and leaves them where the frames tell nothing.
        self._start = weights_of(original)[outputs]
        if len(inputs) < len(measured.inputs):
            moments = damped(measured.inputs)
            self._start = self._start @ torch.linalg.solve(moments[inputs][:, inputs], moments[inputs]).T
        if ranks.first:
            self._split_off_first(measured, inputs, ranks)

    def _split_off_first(self, measured: LayerSurvey, inputs: Tensor, ranks: Ranks) -> None:
        if ranks.by_column:
            read = (len(measured.inputs) * torch.arange(measured.rows)[:, None] + inputs).flatten()
            moments = measured.columns[read][:, read]
            weights = by_columns(self._start)
        else:
            moments = measured.inputs[inputs][:, inputs]
            weights = self._start.flatten(1, 2)
        _, into_parts, from_parts = principal_axes(moments, input_sensitivity(weights, self._sensitivity))
        first_window, self._window = self._window.split(ranks.by_column)
        self.first.append(_Factor(".first", first_window, into_parts[: ranks.first].float()))
        self._start = weights @ from_parts[:, : ranks.first]

    def others(self, planes: Sequence[Tensor], frames: Sequence[Tensors]) -> list[_Factor]:
        """Fit the convolutions after the first. `planes` are what they read for each frame."""
        total, shortcut = sum_of(self._layer)
        places = [samples.places for samples in self._samples]
        read = torch.cat([self._window.patches(*each).flatten(1) for each in zip(planes, places, strict=True)])
        wanted = torch.cat([samples.sums[:, self._outputs] for samples in self._samples])
        given = torch.zeros(())
        if shortcut is not None:
            given = torch.cat([at_places(tensors[shortcut], at) for tensors, at in zip(frames, places, strict=True)])
        regression = _Regression(read, torch.cat([each.weights for each in self._samples]), self._start.flatten(1))
        weights, mean = regression.solve(wanted - given)
        reader = only_reader(total)
        if reader is not None and reader.op_type == "Relu":
            # Before a ReLU, one negative sum is as good as another (Zhang and others, 2015).
            for _ in range(_RELU_ROUNDS):
                sums = regression.outputs_of(weights) + mean + given
                weights, mean = regression.solve(torch.where(wanted > 0, wanted, sums.clamp(max=0)) - given)
        if not self._last_rank:
            return [_Factor("", self._window, weights, mean - weights @ regression.mean)]
        _, into_parts, from_parts = principal_axes(regression.moments_of(weights), self._sensitivity)
        weights = into_parts[: self._last_rank].float() @ weights
        return [
            _Factor("", self._window, weights, -weights @ regression.mean),
            _Factor(".last", Window(), from_parts[:, : self._last_rank].float(), mean),
        ]


def _through(factors: Sequence[_Factor], planes: Tensor) -> Tensor:
    for factor in factors:
        planes = factor(planes)
    return planes


class _Regression:
    """Weighted least squares from samples x inputs, drawn towards the weights `start`."""

    def __init__(self, read: Tensor, sample_weights: Tensor, start: Tensor) -> None:
        self._shares = (sample_weights / sample_weights.sum())[:, None]
        self.mean = (self._shares.T @ read)[0]
        self._scaled = read.sub_(self.mean).mul_(self._shares.sqrt())
        self._moments = products(self._scaled)
        variances = self._moments.diagonal().double()
        ridge = _RIDGE * read.shape[1] / len(read) * (variances + variances.mean()) + 1e-5 * variances + 1e-12
        self._root = torch.linalg.cholesky(self._moments.double() + torch.diag(ridge))
        self._pull = (start * ridge).T

    def solve(self, goal: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights, as outputs x inputs, and the mean of the outputs."""
        mean = (self._shares.T @ goal)[0]
        correlations = self._scaled.T @ ((goal - mean) * self._shares.sqrt())
        return torch.cholesky_solve(correlations.double() + self._pull, self._root).T.float().contiguous(), mean

    def outputs_of(self, weights: Tensor) -> Tensor:
        """Return samples x outputs, less their mean."""
        return self._scaled @ weights.T / self._shares.sqrt()

    def moments_of(self, weights: Tensor) -> Tensor:
        return (weights @ self._moments @ weights.T).double()


def _write(build: Builder, layer: Conv, factors: Sequence[_Factor]) -> None:
    name = layer.name
    layer.node.name = None
    planes = layer.input
    for factor in factors:
        channels = len(factor.weights)
        size = factor.window.size_after(*shape_of(planes)[2:])
        bias = np.zeros(channels, np.float32) if factor.bias is None else factor.bias.numpy()
        sums = convolution(
            build, name + factor.suffix, planes, factor.kernel.numpy(), bias, **factor.window.attributes()
        )
        planes = typed(sums, ir.DataType.FLOAT, (1, channels, *size))
    replace(layer.node.outputs[0], planes)
