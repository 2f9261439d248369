"""Names a graph's convolutions as users know them from the checkpoint."""

import onnx_ir as ir

from ads.graph.builder import array_of, input_of, made_by, name_of, tidy

CONVOLUTIONS = ("Conv", "ConvTranspose")


def layer_of_weights(weights_name: str) -> str:
    return weights_name.removesuffix(".weight")


def layer_name(node: ir.Node) -> str:
    """Name a layer after its weights. Where those are computed, as in INT8, the node has been given that name."""
    weights = input_of(node, 1)
    if weights.is_initializer() or not node.name:
        return layer_of_weights(name_of(weights))
    return node.name


def stored_weights(layer: ir.Node) -> ir.Value | None:
    """Return a layer's floats or integers, unless they are shared, or have a scale for each input channel."""
    weights = input_of(layer, 1)
    dequantise = made_by(weights, "DequantizeLinear")
    if dequantise is not None and len(weights.uses()) == 1:
        scales = array_of(dequantise.inputs[1])
        if scales is not None and (scales.size == 1 or dequantise.attributes.get_int("axis", 1) == 0):
            weights = input_of(dequantise)
    return weights if weights.is_initializer() and len(weights.uses()) == 1 else None


def name_layers(model: ir.Model) -> None:
    for node in model.graph:
        if node.op_type in CONVOLUTIONS:
            node.name = layer_name(node)
    tidy(model)
