"""What all lowerings share. A lowering writes one node in other operators."""

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from ads.graph.builder import Builder

Lowered = ir.Value | Sequence[ir.Value | None] | None
"""The values that take the place of a node's outputs. None leaves the node in the graph."""

Lowering = Callable[[Builder, ir.Node], Lowered]
"""The node's inputs have static shapes. What the lowering builds has none yet, and may itself be lowered."""


class CannotLowerError(Exception):
    """The message continues a sentence that starts with the node, as in "is not a standard operator"."""

    def __init__(self, node: ir.Node, problem: str, fix: str = "Export the model again without it") -> None:
        super().__init__(f"{describe(node)} {problem}. {fix}")


def describe(node: ir.Node) -> str:
    """Name a node so that a user finds it in a viewer such as Netron."""
    operator = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
    if node.name:
        return f"{operator} node '{node.name}'"
    return f"{operator} node that makes '{node.outputs[0].name}'"


def lower(node: ir.Node, lowerings: Iterable[Lowering]) -> bool:
    """Replace `node` by the first lowering that applies, and return whether one did."""
    graph = node.graph
    assert graph is not None
    for lowering in lowerings:
        lowered = lowering(Builder(graph, after=node), node)
        if lowered is not None:
            _replace(graph, node, [lowered] if isinstance(lowered, ir.Value) else lowered)
            return True
    return False


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def is_random(node: ir.Node) -> bool:
    return node.op_type.startswith("Random") or node.op_type in ("Bernoulli", "Multinomial")


def splice(build: Builder, body: ir.Graph, inputs: Sequence[ir.Value | None]) -> list[ir.Value]:
    """Build a copy of a subgraph or of a function's body on `inputs`, and return the copy's outputs."""
    body = body.clone(allow_outer_scope_values=True)
    actual = dict(zip(body.inputs, [*inputs, *[None] * len(body.inputs)], strict=False))
    for value in body.initializers.values():
        actual[value] = build("Constant", value=value.const_value)
    for formal, given in actual.items():
        for user, place in formal.uses():
            user.replace_input_with(place, given)
    outputs = [actual.get(value) or value for value in body.outputs]
    body.outputs.clear()
    nodes = list(body)
    body.remove(nodes)
    for node in nodes:
        build.add(node)
    return outputs


def _replace(graph: ir.Graph, node: ir.Node, values: Sequence[ir.Value | None]) -> None:
    for old, new in zip(node.outputs, [*values, *[None] * len(node.outputs)], strict=False):
        if not is_used(old):
            continue
        if new is None:
            raise CannotLowerError(node, f"has an output, '{old.name}', that standard operators do not give")
        if new.type is None:  # It is new, and layers are named after their weights.
            new.name = old.name
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    graph.remove(node, safe=True)
