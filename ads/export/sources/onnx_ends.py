"""Looks at the two ends of a third party's ONNX file: what it takes, and what stands behind a finished mask."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ads.base.errors import InputError
from ads.spec.origin import Own

_TYPES: dict[int, Any] = {
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float16",
    TensorProto.DOUBLE: "float64",
    TensorProto.UINT8: "uint8",
}
_PIXEL_MASK = "pixel_mask"
_KEEP_IDS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def true_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def _sides(value: onnx.ValueInfoProto) -> list[int]:
    return [max(side.dim_value, 0) for side in value.type.tensor_type.shape.dim]


def fill_pixel_mask(model: onnx.ModelProto) -> None:
    """Hugging Face's detectors take a mask of the pixels that are not padding. For one frame, that is all of them."""
    inputs = true_inputs(model)
    mask = next((each for each in inputs if each.name == _PIXEL_MASK), None)
    if mask is None or len(inputs) != 2:
        return
    pixels = next(each for each in inputs if each is not mask)
    # The model resizes this mask to its features, so a side that is free may have any length.
    sides = [side or other or 1 for side, other in zip(_sides(mask), [1, *_sides(pixels)[2:]], strict=False)]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(mask.type.tensor_type.elem_type)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(sides, dtype), _PIXEL_MASK))
    model.graph.input.remove(mask)


def input_of(model: onnx.ModelProto, path: Path) -> tuple[Own, int, int]:
    """Return what the input is, its height and its width. A side that is free is 0."""
    inputs = true_inputs(model)
    sides = _sides(inputs[0]) if len(inputs) == 1 else []
    input_type = _TYPES.get(inputs[0].type.tensor_type.elem_type) if len(inputs) == 1 else None
    if input_type is not None and len(sides) in (3, 4):
        has_batch = len(sides) == 4
        if has_batch and sides[0] > 1:
            raise InputError(f"{path} takes {sides[0]} frames at a time. Export it again for a batch of 1.")
        first, middle, last = sides[-3:]
        may_be_first = first in (1, 3) or (first == 0 and last not in (1, 3))
        if may_be_first and (has_batch or last != 3):  # Else 1 x W x 3 could be a batch, or a picture of one row.
            return Own("onnx", "nchw" if has_batch else "chw", input_type, is_grey=first == 1), middle, last
        if not may_be_first and last in (1, 3):
            return Own("onnx", "nhwc" if has_batch else "hwc", input_type, is_grey=last == 1), first, middle
    listed = ", ".join(f"{each.name} ({onnx.helper.printable_type(each.type)})" for each in inputs)
    raise InputError(
        f"{path} takes {listed}. Give a file whose one input is a picture of floats or uint8, "
        "with 3 channels or 1, before or after its height and width."
    )


def with_scores_exposed(model: onnx.ModelProto, output: str) -> tuple[onnx.ModelProto, str] | None:
    """If an output is an argmax, return a copy of the model that also returns its scores, and their name."""
    producers = {name: node for node in model.graph.node for name in node.output}
    node = producers.get(output)
    while node is not None and node.op_type in _KEEP_IDS:
        node = producers.get(node.input[0])
    if node is None or node.op_type != "ArgMax":
        return None
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    scores = node.input[0]
    if scores not in [each.name for each in model.graph.output]:
        inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
        known = next((each for each in inferred if each.name == scores), None)
        if known is None:
            return None
        exposed.graph.output.append(onnx.helper.make_tensor_value_info(scores, known.type.tensor_type.elem_type, None))
    return exposed, scores
