"""Takes the quantisers out of a graph, leaving a float graph and the range that each one covered."""

import numpy as np
import onnx_ir as ir

from ads.export.quantise.layers import scale_owner
from ads.export.quantise.plan import Range
from ads.graph.builder import array_of, constant_of, input_of, made_by, name_of
from ads.graph.layers import name_layers


def lift_quantisers(model: ir.Model) -> dict[str, Range]:
    covered: list[tuple[ir.Value, Range]] = []
    for node in list(model.graph):
        quantise = _quantiser_of(input_of(node)) if node.op_type == "DequantizeLinear" else None
        if quantise is None:
            continue
        source = input_of(quantise)
        scale = constant_of(quantise, 1)
        zero = constant_of(quantise, 2)
        node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
        if array_of(source) is None:
            codes = np.iinfo(zero.dtype)
            low, high = (float((code - zero.item()) * scale.item()) for code in (codes.min, codes.max))
            covered.append((source, (low, high)))
    name_layers(model)
    ranges: dict[str, Range] = {}
    for source, limits in covered:
        ranges.setdefault(name_of(scale_owner(source)), limits)
    return ranges


def _quantiser_of(codes: ir.Value) -> ir.Node | None:
    """Return the node that makes `codes`. The exporter clips them if they use less than their type's whole range."""
    clip = made_by(codes, "Clip")
    return made_by(input_of(clip) if clip else codes, "QuantizeLinear")
