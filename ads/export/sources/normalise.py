"""Gives a third party's graph the ends that ours have: normalised pixels in, and each head's logits out."""

from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ads.export.sources.standard_form import to_standard_form
from ads.graph.builder import Builder, replace, tidy
from ads.heads.registry import heads_of
from ads.spec.card import Card


def to_bare_network(theirs: onnx.ModelProto, card: Card, path: Path) -> ir.Model:
    width, height = card.input.padded_size
    is_nhwc = card.own is not None and card.own.input_layout == "nhwc"
    read = [name for head in card.heads.values() for name in head.outputs]
    model = to_standard_form(theirs, read, [1, height, width, 3] if is_nhwc else [1, 3, height, width], path)
    build = Builder(model.graph)
    if is_nhwc:
        pixels = ir.val("pixels", ir.DataType.FLOAT, [1, 3, height, width])
        replace(model.graph.inputs[0], build("Transpose", pixels, perm=[0, 2, 3, 1]))
        model.graph.inputs[0] = pixels
    outputs = dict(zip(read, model.graph.outputs, strict=True))
    model.graph.outputs.clear()
    for head in heads_of(card).values():
        model.graph.outputs.append(head.graph().read(build, [outputs[name] for name in head.head_card.outputs]))
    tidy(model)
    common.ShapeInferencePass(strict_mode=False)(model)
    return model
