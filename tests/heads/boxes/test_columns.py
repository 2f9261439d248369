"""The tail that works on a network's columns, against the reference in NumPy and OpenCV."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import ads
from ads.export.assemble import assemble
from ads.graph.builder import Builder, set_outputs, tidy, typed
from ads.heads.registry import heads_of
from ads.spec.card import Card, HeadCard
from ads.spec.detector import Detector
from ads.spec.frame import Input, Size
from tests.helpers import ONNX_RUNTIMES, labels_of, open_file

SIZE = Size(64, 32)
PLACES = 42
CLASSES = 3
FRAME = np.zeros((32, 64, 3), np.uint8)


def file_of(columns, decoder, across_classes):
    pixels = ir.val("pixels", ir.DataType.FLOAT, [1, 3, 32, 64])
    graph = ir.Graph([pixels], [], nodes=[], opset_imports={"": 18}, name="fixed")
    build = Builder(graph)
    nothing = build("Min", build("Abs", build("ReduceMean", pixels, keepdims=0)), np.float32(0))
    rows = build("Transpose", build("Add", columns, nothing), perm=[0, 2, 1])
    set_outputs(graph, {"rows": typed(rows, ir.DataType.FLOAT, [1, PLACES, columns.shape[1]])})
    network = ir.Model(graph, ir_version=8)
    tidy(network)
    detector = Detector(decoder=decoder, across_classes=across_classes).with_reading(strides=(8, 16, 32))
    card = Card({"boxes": HeadCard("boxes", labels_of(CLASSES)).with_settings(detector)}, Input(SIZE))
    return assemble(network, card, Path("x"))


def columns_of(decoder):
    columns = np.random.default_rng(0).random((1, CLASSES + (4 if decoder == "yolov8" else 5), PLACES), np.float32)
    if decoder != "yolox":
        columns[:, :4] = 8 + 24 * columns[:, :4]
    return columns


@pytest.mark.parametrize("across_classes", [False, True])
@pytest.mark.parametrize("decoder", ["yolox", "yolov5", "yolov8"])
def test_it_finds_the_boxes_of_the_reference(decoder, across_classes):
    columns = columns_of(decoder)
    file = file_of(columns, decoder, across_classes)
    sums = next(node for node in onnx.load_from_string(file.content).graph.node if node.op_type == "ReduceSum")
    assert sums.input[0] != "rows"
    head = heads_of(file.card)["boxes"]
    expected = head.detections(head.reference(columns.swapaxes(1, 2)), SIZE)
    assert len(set(expected.class_ids)) == CLASSES
    assert np.array_equal(head.leads(columns).by_class, head.leads(columns.swapaxes(1, 2)).by_class)
    for runtime in ONNX_RUNTIMES:
        with open_file(file, runtime) as model:
            found = model.predict(FRAME)
        assert np.array_equal(found.class_ids, expected.class_ids)
        assert np.allclose(found.scores, expected.scores) and np.allclose(found.boxes, expected.boxes, atol=1e-3)


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_an_empty_frame_has_no_boxes_and_nan_is_reported(runtime):
    columns = np.zeros_like(columns_of("yolox"))
    with open_file(file_of(columns, "yolox", True), runtime) as model:
        assert len(model.predict(FRAME).boxes) == 0
    columns[0, -1, 7] = np.nan
    with open_file(file_of(columns, "yolox", True), runtime) as model, pytest.raises(ads.InferenceError, match="NaN"):
        model.predict(FRAME)
