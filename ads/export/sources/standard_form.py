"""Brings a third party's graph into the form that ours have: one opset, standard operators and static shapes."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common

from ads.base.errors import InputError, first_line
from ads.graph.builder import OPSET, array_of, set_outputs
from ads.graph.rewrites.recognise_unpool import recognise_unpooling
from ads.system.quiet import quietly

_MAX_ROUNDS = 10


def to_standard_form(
    theirs: onnx.ModelProto, outputs: Sequence[str], input_shape: Sequence[int], path: Path
) -> ir.Model:
    """Return the part of the graph that makes `outputs`, for an input of this shape."""
    try:
        with quietly():
            model = _static(theirs, outputs, input_shape)
    except Exception as error:  # The converter and the optimiser raise many kinds.
        raise InputError(
            f"Cannot bring {path} to opset {OPSET} with fixed shapes ({first_line(error)}). "
            f"Export it again from its framework, at opset {OPSET} or lower."
        ) from error
    foreign = sorted({f"{node.domain}::{node.op_type}" for node in model.graph if node.domain not in ("", "ai.onnx")})
    if foreign:
        raise InputError(f"{path} has operators that are not standard: {', '.join(foreign)}. Export it without them.")
    if not _is_static(model):
        raise InputError(f"The shapes in {path} depend on its data. Export it again with a fixed input size.")
    recognise_unpooling(model)
    return model


def _static(theirs: onnx.ModelProto, outputs: Sequence[str], input_shape: Sequence[int]) -> ir.Model:
    model = ir.from_proto(theirs).clone()
    model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs too.
    ir.passes.Sequential(common.RemoveInitializersFromInputsPass(), common.InlinePass())(model)
    graph = model.graph
    by_name = {output.name: output for output in graph.outputs}
    set_outputs(graph, {name: by_name[name] for name in outputs})
    common.RemoveUnusedNodesPass()(model)
    for node in graph.all_nodes():  # What was recorded may be symbolic, or true of another size only.
        for value in node.outputs:
            value.shape = None
    graph.inputs[0].shape = ir.Shape(input_shape)
    model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), OPSET))
    for _ in range(_MAX_ROUNDS):  # Folding reveals shapes, and shapes allow more folding.
        common.ShapeInferencePass(strict_mode=False)(model)
        onnxscript.optimizer.optimize(model)
        for node in model.graph:
            shape = array_of(node.inputs[2]) if node.op_type == "MaxUnpool" and len(node.inputs) > 2 else None
            if shape is not None:  # ONNX infers nothing from this operator's third input.
                node.outputs[0].shape = ir.Shape(shape.tolist())
        if _is_static(model):
            break
    return model


def _is_static(model: ir.Model) -> bool:
    used = [value for node in model.graph for value in node.outputs if value.uses() or value.is_graph_output()]
    return all(value.shape is not None and value.shape.is_static() for value in used)
