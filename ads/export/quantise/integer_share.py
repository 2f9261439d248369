"""How much of a network's work a runtime does in integers."""

import re
from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.export.quantise.operators.layer import Layer
from ads.runtimes.census import Census, IntegerKernel


def integer_share(file: ModelFile, layers: Sequence[Layer], census: Census) -> float:
    """Return the share of the multiplications of `layers` that the census of `file` found in integer kernels."""
    nodes = {node.name: node for node in ir.from_proto(onnx.ModelProto.FromString(file.content)).graph if node.name}
    work = {layer.name: layer.multiplications for layer in layers}
    found = {_layer_of(kernel, nodes, work) for kernel in census.kernels}
    return sum(count for name, count in work.items() if name in found) / sum(work.values())


def _layer_of(kernel: IntegerKernel, nodes: Mapping[str, ir.Node], layers: Mapping[str, int]) -> str | None:
    named = [node for node in (_node_of(name, nodes) for name in kernel.nodes) if node is not None]
    node = next((each for each in named if each.name in layers), named[0] if named else None)
    while node is not None and node.name not in layers:  # The kernel is named after what was fused into it.
        node = next((each for each in node.predecessors() if each.inputs), None)
    return None if node is None else node.name


def _node_of(name: str, nodes: Mapping[str, ir.Node]) -> ir.Node | None:
    """Take off the endings that the runtimes add, such as "_token_7" and "/WithoutBiases"."""
    while name and name not in nodes:
        name = re.sub(r"[/_]?[^/_]*$", "", name, count=1)
    return nodes.get(name)
