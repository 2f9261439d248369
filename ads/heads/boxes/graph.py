"""Turns a detector's logits into the graph's outputs. It runs after quantising, so all of it is in float."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder
from ads.runtimes.adapter import BOXES, CLASS_IDS, CLASS_SCORES, COUNT, FINITE, SCORE_THRESHOLD, SCORES
from ads.spec.card import MAX_LOG_SIZE, Card, Detector

_FLOAT, _INT32 = ir.DataType.FLOAT, ir.DataType.INT32
_Output = tuple[str, ir.Value, ir.DataType, list[int]]


def logits_shape(card: Card) -> tuple[int, ...]:
    return 1, len(_places(card)), 5 + len(card.labels)


def add_output(model: ir.Model, card: Card) -> None:
    assert card.detector is not None
    build, logits, (_, places, width) = Builder(model.graph), model.graph.outputs[0], logits_shape(card)

    def columns(start: int, end: int) -> ir.Value:
        return build("Slice", logits, [start], [end], [2])

    # In the pixels of the frame that the graph takes, which differ from the network's under --camera.
    fitted, left, top = card.input.place_in_graph()
    to_frame, constants = np.divide(card.input.frame_size, fitted), _places(card)
    origins, reaches, anchors = (
        each.astype(np.float32)
        for each in (
            (constants[:, :2] - (left, top)) * to_frame,
            constants[:, 2:3] * to_frame,
            constants[:, 3:] * to_frame / 2,
        )
    )
    centres = build("Add", build("Mul", build("Sigmoid", columns(0, 2)), reaches), origins)
    halves = build("Mul", build("Exp", build("Min", columns(2, 4), np.float32(MAX_LOG_SIZE))), anchors)
    boxes = build("Concat", build("Sub", centres, halves), build("Add", centres, halves), axis=2)
    scores = build("Mul", build("Sigmoid", columns(5, width)), build("Sigmoid", columns(4, 5)))
    sound = build("Less", build("Abs", build("ReduceSum", logits, [2], keepdims=0)), np.finfo(np.float32).max)
    finite = build("Greater", build("ReduceMin", build("Cast", sound, to=_FLOAT), [1], keepdims=0), np.float32(0))

    outputs: list[_Output] = [
        (BOXES, boxes, _FLOAT, [1, places, 4]),
        (CLASS_SCORES, scores, _FLOAT, [1, places, width - 5]),
    ]
    if card.detector.nms_in_graph:
        model.graph.inputs.append(threshold := ir.val(SCORE_THRESHOLD, _FLOAT, [1]))
        outputs = _suppress(build, boxes, scores, threshold, card.detector, places)
    model.graph.outputs.clear()
    for name, value, dtype, shape in (*outputs, (FINITE, finite, ir.DataType.BOOL, [1])):
        value.name, value.dtype, value.shape = name, dtype, ir.Shape(shape)
        model.graph.outputs.append(value)


def _places(card: Card) -> NDArray[np.float64]:
    """For each row of the logits: the x and y that a sigmoid of 0 gives, how far 1 reaches, and the anchor's sides."""
    assert card.detector is not None
    width, height = card.input.padded_size
    rows = []
    for head in card.detector.heads:
        y, x, anchor = np.indices((height // head.stride, width // head.stride, len(head.anchors))).reshape(3, -1)
        origins = (np.column_stack([x, y]) - (head.scale_xy - 1) / 2) * head.stride
        rows.append(
            np.column_stack([origins, np.full(len(x), head.scale_xy * head.stride), np.array(head.anchors)[anchor]])
        )
    return np.concatenate(rows)


def _suppress(
    build: Builder, boxes: ir.Value, scores: ir.Value, threshold: ir.Value, detector: Detector, places: int
) -> list[_Output]:
    """The best that survive, then zeros. The padding comes before the sort, so no later tensor is ever empty."""
    by_class, most = build("Transpose", scores, perm=[0, 2, 1]), detector.max_boxes
    limits = [detector.max_boxes_per_class], np.array([detector.nudged_iou], np.float32), threshold
    chosen = build("NonMaxSuppression", boxes, by_class, *limits)  # Rows of frame, class and place.
    marked = build("Concat", build("Add", chosen, [1, 0, 0]), np.zeros((most, 3), np.int64), axis=0)
    is_real, class_ids, at = (build("Gather", marked, column, axis=1) for column in range(3))
    found = build("Gather", build("Reshape", by_class, [-1]), build("Add", build("Mul", class_ids, places), at))
    best = ir.node(
        "TopK", [build("Mul", found, build("Cast", is_real, to=_FLOAT)), build.constant([most])], num_outputs=2
    )
    build.graph.append(best)
    best_scores, order = best.outputs[0], build("Unsqueeze", best.outputs[1], [0])
    kept = build("Gather", is_real, order)
    kept_boxes = build("Gather", build("Reshape", boxes, [-1, 4]), build("Gather", at, order))
    return [
        (
            BOXES,
            build("Mul", kept_boxes, build("Unsqueeze", build("Cast", kept, to=_FLOAT), [2])),
            _FLOAT,
            [1, most, 4],
        ),
        (SCORES, build("Unsqueeze", best_scores, [0]), _FLOAT, [1, most]),
        (CLASS_IDS, build("Cast", build("Gather", class_ids, order), to=_INT32), _INT32, [1, most]),
        (COUNT, build("Cast", build("ReduceSum", kept, [1], keepdims=0), to=_INT32), _INT32, [1]),
    ]
