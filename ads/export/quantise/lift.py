"""Takes the quantisers out of a graph, leaving a float graph and the range that each one covered."""

import numpy as np
import onnx_ir as ir

from ads.export.quantise.layers import all_layers, scale_owner
from ads.export.quantise.plan import Range
from ads.graph.builder import array_of, input_of, made_by, name_of, tidy


def lift_quantisers(model: ir.Model) -> dict[str, Range]:
    covered: list[tuple[ir.Value, Range]] = []
    for node in list(model.graph):
        if node.op_type != "DequantizeLinear" or not (quantise := _quantiser_of(input_of(node))):
            continue
        source, scale, zero = input_of(quantise), array_of(quantise.inputs[1]), array_of(quantise.inputs[2])
        assert scale is not None and zero is not None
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


def name_layers(model: ir.Model) -> None:
    """Each convolution after its weights, as users know it from the checkpoint."""
    for layer in all_layers(model.graph):
        layer.node.name = name_of(input_of(layer.node, 1)).removesuffix(".weight")
    tidy(model)


def _quantiser_of(codes: ir.Value) -> ir.Node | None:
    """Where the codes use less than their type's whole range, the exporter clips them."""
    clip = made_by(codes, "Clip")
    return made_by(input_of(clip) if clip else codes, "QuantizeLinear")
