"""Runs a bare network's graph in torch. Every source has such a graph, so none needs its own code to be trained."""

from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import Tensor

from ads.export.compress.torch_operators import OPERATORS
from ads.graph.builder import array_of

Tensors = dict[ir.Value, Tensor]
"""The values of one frame that have been computed, and are still needed."""


class TorchGraph:
    def __init__(self, network: ir.Model) -> None:
        self.network = network
        self.nodes = list(network.graph)
        self.constants = {value: torch.tensor(array_of(value)) for value in network.graph.initializers.values()}
        self._last_readers = {value: node for node in self.nodes for value in node.inputs}

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        tensors = self.start(pixels)
        for node in self.nodes:
            self.step(node, tensors)
        return self.outputs(tensors)

    def start(self, pixels: Tensor) -> Tensors:
        return {self.network.graph.inputs[0]: pixels}

    def step(self, node: ir.Node, tensors: Tensors) -> None:
        """Run one node."""
        inputs = [None if value is None else tensors.get(value, self.constants.get(value)) for value in node.inputs]
        results = OPERATORS[node.op_type](node, *inputs)
        self.advance(node, tensors, results if isinstance(results, tuple) else [results])

    def advance(self, node: ir.Node, tensors: Tensors, results: Sequence[Tensor]) -> None:
        """Add a node's results, and drop what no later node reads."""
        tensors.update(zip(node.outputs, results, strict=True))
        for value in node.inputs:
            if value is not None and self._last_readers[value] is node and not value.is_graph_output():
                tensors.pop(value, None)

    def outputs(self, tensors: Tensors) -> list[Tensor]:
        return [tensors[value] for value in self.network.graph.outputs]
