"""Names a graph's convolutions as users know them from the checkpoint."""

import onnx_ir as ir

from ads.graph.builder import input_of, name_of, tidy

CONVOLUTIONS = ("Conv", "ConvTranspose")


def layer_of_weights(weights_name: str) -> str:
    return weights_name.removesuffix(".weight")


def layer_name(node: ir.Node) -> str:
    """Name a layer after its weights. Where those are computed, as in INT8, the node has been given that name."""
    weights = input_of(node, 1)
    if weights.is_initializer() or not node.name:
        return layer_of_weights(name_of(weights))
    return node.name


def name_layers(model: ir.Model) -> None:
    for node in model.graph:
        if node.op_type in CONVOLUTIONS:
            node.name = layer_name(node)
    tidy(model)
