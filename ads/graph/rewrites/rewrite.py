"""What export and the tuner need from a rewrite that has several forms."""

from collections.abc import Sequence
from typing import Any, Protocol

import onnx_ir as ir


class Rewrite(Protocol):
    """A module or an object that knows other forms of one part of a graph."""

    def default_form(self, graph: ir.Graph) -> Any | None:
        """Return the form that every CPU runtime gains from, if this graph has one. Export applies it untimed."""

    def forms(self, graph: ir.Graph) -> Sequence[Any]:
        """List the forms that this graph could have instead of its own. The text of each goes into the card."""

    def apply(self, graph: ir.Graph, form: Any) -> None: ...
