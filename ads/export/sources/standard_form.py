"""Brings a third party's graph into the form that ours have: one opset, standard operators, FP32 and static shapes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ads.base.errors import InputError, first_line
from ads.graph.builder import OPSET, Builder, array_of, set_outputs, tidy
from ads.graph.lowering.control_flow import lower_control_flow
from ads.graph.lowering.microsoft_operators import lower_microsoft_operator, move_to_own_domain
from ads.graph.lowering.newer_operators import lower_newer_operator
from ads.graph.lowering.portable import PORTABLE
from ads.graph.lowering.quantised_operators import lower_quantised_operator
from ads.graph.lowering.rule import CannotLowerError, Lowering
from ads.graph.lowering.single_precision import to_single_precision
from ads.graph.lowering.sweep import sweep
from ads.graph.optimise import optimise
from ads.graph.rewrites.recognise_unpool import recognise_unpooling
from ads.system.quiet import quietly

_FIRST_WITH_RESIZE_MODES = 11


def to_standard_form(
    theirs: onnx.ModelProto, outputs: Sequence[str], input_shape: Sequence[int], path: Path, may_vary: bool = False
) -> ir.Model:
    """Return the part of the graph that makes `outputs`, for an input of this shape.

    Every float becomes FP32, at the graph's ends too. Integers keep their types, and quantisers stay. Raises
    `InputError`, which names the node, for what cannot be written so. `path` is for that message. With `may_vary`, the
    length of the outputs may depend on the frame.
    """
    model = _pruned(theirs, outputs, input_shape)
    to_single_precision(model, (ir.DataType.FLOAT16, ir.DataType.BFLOAT16))
    if model.opset_imports[""] < OPSET:
        model = _upgraded(model, path)
    lowerings: tuple[Lowering, ...] = (
        lower_quantised_operator,
        lower_microsoft_operator,
        lower_control_flow,
        *PORTABLE,
        partial(lower_newer_operator, model.opset_imports[""]),
    )
    try:
        with quietly():
            sweep(model.graph, lowerings, may_vary)
    except CannotLowerError as error:
        raise InputError(f"In {path}, the {error}.") from error
    model.opset_imports[""] = OPSET
    to_single_precision(model, (ir.DataType.DOUBLE,))  # Only now, since shapes may have been computed in doubles.
    common.NameFixPass()(model)  # Each copy of a function's body has the same names.
    tidy(model)
    with quietly():
        optimise(model)
    set_outputs(model.graph, dict(zip(outputs, model.graph.outputs, strict=True)))
    recognise_unpooling(model)
    return model


def _pruned(theirs: onnx.ModelProto, outputs: Sequence[str], input_shape: Sequence[int]) -> ir.Model:
    """Return a copy without local functions, and with only the nodes that lead to `outputs`."""
    model = ir.from_proto(theirs).clone()
    model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs too.
    model.opset_imports.setdefault("", model.opset_imports.pop("ai.onnx", OPSET))
    for function in model.functions.values():  # ONNX asks only that their operators mean the same in both opsets.
        function.opset_imports.update(model.opset_imports)
    ir.passes.Sequential(common.RemoveInitializersFromInputsPass(), common.InlinePass())(model)
    move_to_own_domain(model)
    graph = model.graph
    by_name = {output.name: output for output in graph.outputs}
    graph.outputs.clear()
    for name in outputs:  # Each gets a node of its own, which no lowering removes.
        graph.outputs.append(Builder(graph)("Identity", by_name[name]))
        graph.outputs[-1].type = by_name[name].type
    ir.passes.Sequential(common.TopologicalSortPass(), common.RemoveUnusedNodesPass())(model)
    graph.inputs[0].shape = ir.Shape(input_shape)
    _forget_shapes(model)
    return model


def _forget_shapes(model: ir.Model) -> None:
    """What was recorded may be symbolic, or true of another size only."""
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None
            if not value.is_graph_output():
                value.type = None


def _upgraded(model: ir.Model, path: Path) -> ir.Model:
    opset = model.opset_imports[""]
    try:
        model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), OPSET))
    except Exception as error:  # The converter raises many kinds.
        raise InputError(
            f"Cannot bring {path} from opset {opset} to {OPSET} ({first_line(error)}). "
            f"Export it again from its framework, at opset {OPSET} or later."
        ) from error
    for node in model.graph.all_nodes():
        if node.op_type == "Resize" and opset < _FIRST_WITH_RESIZE_MODES:  # The converter gives it the new defaults.
            node.attributes.add(ir.AttrString("coordinate_transformation_mode", "asymmetric"))
            scales = array_of(node.inputs[2])
            # Those opsets leave the rounding open. This is ONNX Runtime's way.
            shrinks = scales is not None and scales.max() <= 1
            node.attributes.add(ir.AttrString("nearest_mode", "ceil" if shrinks else "floor"))
    _forget_shapes(model)
    return model
