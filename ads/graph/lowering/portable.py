"""Rewrites the standard operators that the runtimes compute differently, whatever source a graph came from."""

import onnx_ir as ir

from ads.graph.builder import has_static_shape, tidy
from ads.graph.lowering.padding import lower_padding
from ads.graph.lowering.pools import lower_pool
from ads.graph.lowering.rule import Lowering, lower
from ads.graph.lowering.sweep import infer_shapes

PORTABLE: tuple[Lowering, ...] = (lower_pool, lower_padding)


def make_portable(model: ir.Model) -> None:
    """For a graph that has its shapes already, as one from PyTorch does."""
    graph = model.graph
    theirs = set(graph)
    for node in graph:
        is_static = all(value is None or has_static_shape(value) for value in node.inputs)
        if is_static and not node.domain and not lower(node, PORTABLE) and node not in theirs:
            infer_shapes(node)
    tidy(model)
