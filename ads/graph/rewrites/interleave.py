"""Interleaves the four cells of each unpooled window by plain copies, for a runtime that keeps the channels last."""

import onnx_ir as ir

from ads.graph.builder import Builder, input_of, made_by, producer_of, replace, shape_of


def default_form(graph: ir.Graph) -> None:
    """It has none, since it is slower on a runtime that keeps planes."""


def forms(graph: ir.Graph) -> list[str]:
    return ["unpooling with the channels last"] if any(_interleaves_four_cells(node) for node in graph) else []


def apply(graph: ir.Graph, form: str) -> None:
    build = Builder(graph)
    for node in [node for node in graph if _interleaves_four_cells(node)]:
        concat = producer_of(input_of(node))
        cells = [build("Transpose", cell, perm=[0, 2, 3, 1]) for cell in concat.inputs]
        rows = build("Concat", build("Concat", *cells[:2], axis=3), build("Concat", *cells[2:], axis=3), axis=2)
        batch, channels, height, width = shape_of(node.outputs[0])
        pixels = build("Reshape", rows, [batch, height, width, channels])
        replace(node.outputs[0], build("Transpose", pixels, perm=[0, 3, 1, 2]))


def _interleaves_four_cells(node: ir.Node) -> bool:
    if node.op_type != "DepthToSpace":
        return False
    concat = made_by(input_of(node), "Concat")
    return (
        concat is not None
        and node.attributes.get_int("blocksize") == 2
        and node.attributes.get_string("mode", "DCR") == "DCR"
        and concat.attributes.get_int("axis") == 1
        and len(concat.inputs) == 4
        and len({shape_of(cell) for cell in concat.inputs}) == 1
    )
