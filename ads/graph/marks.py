"""Notes on the nodes that a rewrite has built, by which the tuner and `ads diff` find them in a finished file.

A mark is the node's doc string: a prefix, a name and then JSON. No runtime reads it, and `tidy` keeps it.
"""

from typing import TypeVar

import msgspec
import onnx_ir as ir

_PREFIX = "ads."
Facts = TypeVar("Facts")


def mark(node: ir.Node, name: str, facts: object) -> None:
    node.doc_string = f"{_PREFIX}{name}={msgspec.json.encode(facts).decode()}"


def is_marked(node: ir.Node) -> bool:
    return (node.doc_string or "").startswith(_PREFIX)


def read_mark(node: ir.Node, name: str, kind: type[Facts]) -> Facts | None:
    """Return the facts of a node's mark, or None if it has no mark of that name."""
    start = f"{_PREFIX}{name}="
    text = node.doc_string or ""
    return msgspec.json.decode(text.removeprefix(start), type=kind) if text.startswith(start) else None
