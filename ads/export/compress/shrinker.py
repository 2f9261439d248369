"""Makes smaller networks from one original. This is the part of compression that needs torch."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from ads.base.errors import first_line
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.compress.design import Design, Designer
from ads.export.compress.distil import distilled
from ads.export.compress.groups import dense_layers, find_groups
from ads.export.compress.inputs import Inputs
from ads.export.compress.losses import forecast
from ads.export.compress.objective import Objective, in_torch, soft_tail
from ads.export.compress.prices import Prices
from ads.export.compress.refit import refitted
from ads.export.compress.survey import survey
from ads.export.compress.torch_graph import TorchGraph
from ads.export.compress.torch_operators import OPERATORS
from ads.export.probe import probe_logits
from ads.heads.registry import heads_of
from ads.spec.card import Card

_FRAMES = range(16, 65)
_PIXELS_IN_MEMORY = 11_500_000  # The fit holds a few tensors of all its frames at once.
_CLASS_FRAMES = 16
_MAX_TORCH_ERROR = 0.02


def why_not_smaller(network: ir.Model, card: Card, frames: Frames) -> str | None:
    """Say why no smaller network can be made of this one, if none can. Its graph in torch must match the real one."""
    if not dense_layers(network.graph):
        return "it has no plain convolution"
    tails = [
        soft_tail(head, logits) for head, logits in zip(heads_of(card).values(), network.graph.outputs, strict=True)
    ]
    if not all(tail.graph.outputs for tail in tails):
        return "a head gives no scores to learn from"
    unknown = {node.op_type for model in (network, *tails) for node in model.graph} - OPERATORS.keys()
    if unknown:
        return f"ads cannot take gradients through {', '.join(sorted(unknown))}"
    inputs = Inputs(frames, card.input)
    first = frames.spread(1)
    (exact,) = probe_logits(network, card, first)
    try:
        with torch.no_grad():
            found = TorchGraph(network)(inputs.pixels(inputs.spread(1)[0]))
        errors = [
            np.abs(ours.numpy() - theirs).mean() / theirs.std()
            for ours, theirs in zip(found, exact.values(), strict=True)
        ]
    except Exception as error:  # torch raises many kinds for a setting of an operator that it lacks.
        return f"its graph does not run in torch ({first_line(error)})"
    return None if max(errors) <= _MAX_TORCH_ERROR else "its graph gives other answers in torch"


class Shrinker:
    """Making one surveys the network, which takes a forward and a backward pass for each of some frames."""

    def __init__(self, network: ir.Model, card: Card, frames: Frames, prices: Prices, progress: Progress) -> None:
        self._network = network
        self._progress = progress
        self._inputs = Inputs(frames, card.input)
        width, height = card.input.padded_size
        count = min(max(_PIXELS_IN_MEMORY // (width * height), _FRAMES[0]), _FRAMES[-1])
        self._pixels = list(map(self._inputs.pixels, self._inputs.spread(count)))
        self._original = in_torch(network)
        self._objective = Objective(self._original, card, self._pixels[:: count // _CLASS_FRAMES])
        self._surveys = survey(self._original, self._objective, self._pixels, progress)
        self._groups = find_groups(network.graph)
        self._forecast = forecast(network.graph, self._groups, self._surveys)
        self.designer = Designer(network.graph, self._groups, self._forecast, prices)

    def build(self, design: Design) -> ir.Model:
        order = self._forecast.order
        return refitted(self._network, self._groups, order, self._surveys, design, self._pixels, self._progress)

    def distil(self, network: ir.Model, seconds: float) -> tuple[ir.Model, int]:
        """Return a trained copy, and the number of its steps. Each call goes on with new frames."""
        return distilled(network, self._original, self._objective, self._varied_pixels, seconds, self._progress)

    @cached_property
    def _varied_pixels(self) -> Iterator[Tensor]:
        return self._inputs.endless(seed=0)
