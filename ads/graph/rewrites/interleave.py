"""Interleaves the four cells of each unpooled window by plain copies, for a runtime that keeps the channels last."""

import onnx_ir as ir

from ads.graph.builder import Builder, input_of, made_by, replace, shape_of


def forms(graph: ir.Graph) -> list[str]:
    return ["unpooling with the channels last"] if _find(graph) else []


def apply(graph: ir.Graph, form: str) -> None:
    build = Builder(graph)
    for node, concat in _find(graph):
        cells = [build("Transpose", cell, perm=[0, 2, 3, 1]) for cell in concat.inputs]
        rows = build("Concat", build("Concat", *cells[:2], axis=3), build("Concat", *cells[2:], axis=3), axis=2)
        batch, channels, height, width = shape_of(node.outputs[0])
        pixels = build("Reshape", rows, [batch, height, width, channels])
        replace(node.outputs[0], build("Transpose", pixels, perm=[0, 3, 1, 2]))


def _find(graph: ir.Graph) -> list[tuple[ir.Node, ir.Node]]:
    return [
        (node, concat)
        for node in graph
        if node.op_type == "DepthToSpace" and (concat := made_by(input_of(node), "Concat"))
        if (node.attributes.get_int("blocksize"), node.attributes.get_string("mode", "DCR")) == (2, "DCR")
        if concat.attributes.get_int("axis") == 1 and len(concat.inputs) == 4
        if len({shape_of(cell) for cell in concat.inputs}) == 1
    ]
