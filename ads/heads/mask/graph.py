"""Turns the network's logits into the graph's outputs: the mask, a health flag and the scores."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, input_of, made_by, shape_of
from ads.runtimes.adapter import CONFIDENCE, FINITE, MASK, PROBABILITIES
from ads.spec.card import Card, Input


def logits_shape(card: Card) -> tuple[int, ...]:
    return 1, len(card.labels), *card.input.padded_size[::-1]


def add_output(model: ir.Model, card: Card) -> None:
    build, logits, spec = Builder(model.graph), model.graph.outputs[0], card.input
    plane = [1, spec.frame_size.height, spec.frame_size.width]
    # TensorRT makes uint8 only from floats, and only as a graph's last step.
    class_ids = _at_frame_size(build, build("Cast", _argmax(build, logits), to=ir.DataType.FLOAT), spec)
    outputs = [
        (MASK, build("Cast", class_ids, to=ir.DataType.UINT8), ir.DataType.UINT8, plane),
        (FINITE, _is_finite(build, logits), ir.DataType.BOOL, [1]),
    ]
    if card.scores:
        shares = build("Softmax", logits, axis=1)
        confidence = build("ReduceMax", shares, [1], keepdims=1)
        outputs.append((CONFIDENCE, _at_frame_size(build, confidence, spec), ir.DataType.FLOAT, plane))
        shares = build.fit(shares, spec.padded_size[::-1], (0, 0), spec.size[::-1])
        outputs.append((PROBABILITIES, shares, ir.DataType.FLOAT, [1, shape_of(logits)[1], *spec.size[::-1]]))
    model.graph.outputs.clear()
    for name, value, dtype, shape in outputs:
        value.name, value.dtype, value.shape = name, dtype, ir.Shape(shape)
        model.graph.outputs.append(value)


def _argmax(build: Builder, logits: ir.Value) -> ir.Value:
    last = build("ArgMax", build("Transpose", logits, perm=[0, 2, 3, 1]), axis=3, keepdims=0)
    return build("Unsqueeze", last, [1])


def _is_finite(build: Builder, logits: ir.Value) -> ir.Value:
    """Argmax hides NaN. A sum keeps it, and keeps infinity, and neither is less than infinity."""
    if resize := made_by(logits, "Resize"):  # The scores before upsampling are fewer, and say the same.
        logits = input_of(resize)
    # Each pixel by itself, since a whole frame's sum would overflow on a device that computes in FP16.
    sound = build("Less", build("Abs", build("ReduceSum", logits, [1], keepdims=0)), np.finfo(np.float32).max)
    worst = build("ReduceMin", build("Cast", sound, to=ir.DataType.FLOAT), [1, 2], keepdims=0)
    return build("Greater", worst, np.float32(0))


def _at_frame_size(build: Builder, plane: ir.Value, spec: Input) -> ir.Value:
    """Cut off the padding, and give each pixel of the camera the value under its centre."""
    plane = build.fit(plane, spec.padded_size[::-1], (0, 0), spec.size[::-1])
    # Gather, because runtimes round a nearest-neighbour Resize differently.
    for axis, have, want in zip((3, 2), spec.size, spec.frame_size, strict=True):
        if have != want:
            plane = build("Gather", plane, ((np.arange(want) + 0.5) * have // want).astype(np.int64), axis=axis)
    return build("Squeeze", plane, [1])
