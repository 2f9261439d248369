"""Adds a factor for each channel where a tensor has outliers and nothing next to it can absorb a scale.

That is so around a GELU or a SiLU, and where a layer writes into a transformer's residual stream.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from ads.export.quantise.channels import Channels
from ads.export.quantise.layers import convolutions, integer_tensors, quantisable_layers, scale_owner
from ads.export.quantise.statistics import Summary
from ads.graph.builder import Builder, name_of, shape_of, tidy

# A factor costs a pass over its tensor. So the widest channel must be this many times as wide as the median, or, where
# half of the channels are wide, as the lower quartile.
_MIN_SPREADS = {0.5: 8.0, 0.25: 32.0}


def with_factors(
    network: ir.Model, channels: Channels, summaries: Mapping[str, Summary]
) -> tuple[ir.Model, dict[str, Summary]] | None:
    """Return a copy with factors of 1 for balancing to set, and its summaries. Return None if none would pay."""
    model = network.clone()
    build = Builder(model.graph)
    layers = convolutions(quantisable_layers(model.graph))
    nodes = {layer.node for layer in layers}
    outputs = {layer.output for layer in layers}
    added = {}
    for tensor in integer_tensors(model.graph, layers):
        name = name_of(tensor)
        ids = channels.ids.get(name)
        is_copy_of_integers = tensor not in outputs and scale_owner(tensor) in outputs
        if (ids is not None and ids.any()) or is_copy_of_integers or not _has_outliers(summaries[name]):
            continue
        # After a layer, the factor gives the true values back to the other readers. Before one, it takes them away.
        uses = [use for use in tensor.uses() if (use.node in nodes) != (tensor in outputs)]
        scaled = build("Mul", tensor, np.ones((1, shape_of(tensor)[1], 1, 1), np.float32))
        scaled.name = f"{name}/smoothed"
        scaled.type = tensor.type
        scaled.shape = tensor.shape
        for node, place in uses:
            node.replace_input_with(place, scaled)
        added[scaled.name] = summaries[name]
    if not added:
        return None
    tidy(model)
    layers_now = quantisable_layers(model.graph)
    tensors = integer_tensors(model.graph, layers_now)
    known = {**summaries, **added}
    return model, {name: known[name] for name in map(name_of, (*tensors, *map(scale_owner, tensors)))}


def _has_outliers(summary: Summary) -> bool:
    widths = np.maximum(summary.high, -summary.low)
    return any(widths.max() > spread * np.quantile(widths, share) for share, spread in _MIN_SPREADS.items())
