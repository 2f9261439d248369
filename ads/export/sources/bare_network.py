"""Gives a third party's graph the ends that ours have: normalised pixels in, and each head's logits out."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ads.export.sources.standard_form import to_standard_form
from ads.graph.builder import Builder, replace, tidy
from ads.heads.registry import heads_of
from ads.spec.card import Card
from ads.spec.origin import LUMA_RGB, ROUNDING_OFFSET, Own


def to_bare_network(theirs: onnx.ModelProto, card: Card, path: Path) -> ir.Model:
    own = card.own
    assert own is not None, "Only a user's own model comes as an ONNX file."
    width, height = card.input.padded_size
    sides = {"n": 1, "c": 1 if own.is_grey else 3, "h": height, "w": width}
    read = [name for head in card.heads.values() for name in head.outputs]
    heads = heads_of(card).values()
    may_vary = any(head.reads_varying_shapes for head in heads)
    model = to_standard_form(theirs, read, [sides[axis] for axis in own.input_layout], path, may_vary)
    build = Builder(model.graph)
    pixels = ir.val("pixels", ir.DataType.FLOAT, [1, 3, height, width])
    converted = _as_their_input(build, pixels, own)
    if converted is not pixels:
        replace(model.graph.inputs[0], converted)
        model.graph.inputs[0] = pixels
    outputs = dict(zip(read, model.graph.outputs, strict=True))
    model.graph.outputs.clear()
    for head in heads:
        model.graph.outputs.append(head.graph().read(build, [outputs[name] for name in head.head_card.outputs]))
    tidy(model)
    common.ShapeInferencePass(strict_mode=False)(model)
    return model


def _as_their_input(build: Builder, pixels: ir.Value, own: Own) -> ir.Value:
    if own.is_grey:
        weighted = build("Mul", pixels, np.array(LUMA_RGB, np.float32).reshape(1, 3, 1, 1))
        pixels = build("ReduceSum", weighted, [1], keepdims=1)
    if own.input_layout.endswith("hwc"):
        pixels = build("Transpose", pixels, perm=[0, 2, 3, 1])
    if not own.input_layout.startswith("n"):
        pixels = build("Squeeze", pixels, [0])
    if own.input_type == "uint8":
        pixels = build("Cast", build("Floor", build("Add", pixels, np.float32(ROUNDING_OFFSET))), to=ir.DataType.UINT8)
    return pixels
