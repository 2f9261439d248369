"""Brings a third party's graph into the form that ours have: one opset, static shapes, pixels to full-size logits."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common

from ads.base.errors import InputError, first_line
from ads.graph.builder import OPSET, Builder, array_of, replace, shape_of, tidy
from ads.graph.rewrites.recognise_unpool import recognise_unpooling
from ads.spec.card import MIN_PROBABILITY, Card, Own
from ads.system.quiet import quietly

_MAX_ROUNDS = 10


def to_bare_network(theirs: onnx.ModelProto, card: Card, path: Path) -> ir.Model:
    assert card.own is not None
    width, height = card.input.padded_size
    try:
        with quietly():
            model = _static(theirs, card.own, height, width)
    except Exception as error:  # The converter and the optimiser raise many kinds.
        raise InputError(
            f"Cannot bring {path} to opset {OPSET} with fixed shapes ({first_line(error)}). "
            f"Export it again from its framework, at opset {OPSET} or lower."
        ) from error
    if foreign := sorted(
        {f"{node.domain}::{node.op_type}" for node in model.graph if node.domain not in ("", "ai.onnx")}
    ):
        raise InputError(f"{path} has operators that are not standard: {', '.join(foreign)}. Export it without them.")
    if not _is_static(model):
        raise InputError(f"The shapes in {path} depend on its data. Export it again with a fixed input size.")
    recognise_unpooling(model)
    build = Builder(model.graph)
    if card.own.input_layout == "nhwc":
        pixels = ir.val("pixels", ir.DataType.FLOAT, [1, 3, height, width])
        replace(model.graph.inputs[0], build("Transpose", pixels, perm=[0, 2, 3, 1]))
        model.graph.inputs[0] = pixels
    logits = _logits(build, model.graph.outputs[0], card.own, (height, width))
    logits.dtype, logits.shape = ir.DataType.FLOAT, ir.Shape([1, len(card.labels), height, width])
    model.graph.outputs[0] = logits
    tidy(model)
    common.ShapeInferencePass(strict_mode=False)(model)
    return model


def _static(theirs: onnx.ModelProto, own: Own, height: int, width: int) -> ir.Model:
    model = ir.from_proto(theirs).clone()
    model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs too.
    ir.passes.Sequential(common.RemoveInitializersFromInputsPass(), common.InlinePass())(model)
    graph = model.graph
    chosen = next(output for output in graph.outputs if output.name == own.output)
    graph.outputs.clear()
    graph.outputs.append(chosen)
    common.RemoveUnusedNodesPass()(model)
    for node in graph.all_nodes():  # What was recorded may be symbolic, or true of another size only.
        for value in node.outputs:
            value.shape = None
    graph.inputs[0].shape = ir.Shape([1, height, width, 3] if own.input_layout == "nhwc" else [1, 3, height, width])
    model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), OPSET))
    for _ in range(_MAX_ROUNDS):  # Folding reveals shapes, and shapes allow more folding.
        common.ShapeInferencePass(strict_mode=False)(model)
        onnxscript.optimizer.optimize(model)
        for node in model.graph:  # ONNX infers nothing from this operator's third input.
            if node.op_type == "MaxUnpool" and (shape := array_of((*node.inputs, None)[2])) is not None:
                node.outputs[0].shape = ir.Shape(shape.tolist())
        if _is_static(model):
            break
    return model


def _is_static(model: ir.Model) -> bool:
    used = [value for node in model.graph for value in node.outputs if value.uses() or value.is_graph_output()]
    return all(value.shape is not None and value.shape.is_static() for value in used)


def _logits(build: Builder, scores: ir.Value, own: Own, size: tuple[int, int]) -> ir.Value:
    shape, are_shares = shape_of(scores), own.values == "probabilities"
    if scores.dtype != ir.DataType.FLOAT:
        scores = build("Cast", scores, to=ir.DataType.FLOAT)
    if len(shape) == 3:
        scores, shape = build("Unsqueeze", scores, [1]), (1, *shape)
    elif own.output_layout == "nhwc":
        scores, shape = build("Transpose", scores, perm=[0, 3, 1, 2]), (1, shape[3], *shape[1:3])
    if shape[2:] != size:
        sizes = [*shape[:2], *size]
        scores = build("Resize", scores, None, None, sizes, mode="linear", coordinate_transformation_mode="half_pixel")
    if shape[1] == 1:
        other = build("Sub", np.float32(1), scores) if are_shares else build("Mul", scores, np.float32(0))
        scores = build("Concat", other, scores, axis=1)
    return build("Log", build("Max", scores, np.float32(MIN_PROBABILITY))) if are_shares else scores
