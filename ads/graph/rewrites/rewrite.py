"""What the tuner needs from a rewrite that only sometimes gains."""

from collections.abc import Sequence
from typing import Any, Protocol

import onnx_ir as ir


class Rewrite(Protocol):
    """A module or an object that knows other forms of one part of a graph."""

    def forms(self, graph: ir.Graph) -> Sequence[Any]:
        """List the forms that apply to this graph. The text of each goes into the card."""

    def apply(self, graph: ir.Graph, form: Any) -> None: ...
