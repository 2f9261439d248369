"""Rewrites the standard operators that the runtimes compute differently, whatever source a graph came from."""

import onnx_ir as ir

from ads.graph.builder import has_static_shape, tidy
from ads.graph.lowering.deformable_convolution import lower_deformable_convolution
from ads.graph.lowering.gather import lower_gather
from ads.graph.lowering.norms import lower_norm
from ads.graph.lowering.padding import lower_padding
from ads.graph.lowering.resize import lower_resize
from ads.graph.lowering.rule import Lowering, lower
from ads.graph.lowering.sweep import SIMPLIFICATIONS, infer_shapes
from ads.graph.lowering.windows import lower_pool, lower_same_convolution

PORTABLE: tuple[Lowering, ...] = (
    lower_deformable_convolution,
    lower_gather,
    lower_norm,
    lower_padding,
    lower_pool,
    lower_resize,
    lower_same_convolution,
)


def make_portable(model: ir.Model) -> None:
    """For a graph that has its shapes already, as one from PyTorch does."""
    graph = model.graph
    theirs = set(graph)
    for node in graph:
        is_static = all(value is None or has_static_shape(value) for value in node.inputs)
        if not is_static or node.domain or lower(node, PORTABLE):
            continue
        if node not in theirs:
            infer_shapes(node)
        if all(map(has_static_shape, node.outputs)):
            lower(node, SIMPLIFICATIONS)
    tidy(model)
