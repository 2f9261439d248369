"""onnxscript's optimiser, kept from dropping the tiny numbers that guard a division or a logarithm."""

import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common

from ads.graph.builder import array_of

_TAKEN_FOR_ZERO = 1e-7
_HIDDEN = "ads.hidden"


def optimise(model: ir.Model) -> None:
    """Fold constants and batch norms, and drop what does nothing."""
    common.InlinePass()(model)
    onnxscript.optimizer.fold_constants(model, onnx_shape_inference=True)
    for node in model.graph.all_nodes():
        if node.op_type in ("Add", "Sub") and any(map(_is_tiny, node.inputs)):
            node.domain = _HIDDEN  # No rule matches it there, such as the one that takes x + 1e-9 for x + 0.
    onnxscript.optimizer.optimize(model)
    for node in model.graph.all_nodes():
        if node.domain == _HIDDEN:
            node.domain = ""


def _is_tiny(value: ir.Value | None) -> bool:
    array = array_of(value)
    return array is not None and array.size == 1 and 0 < abs(array.item()) < _TAKEN_FOR_ZERO
