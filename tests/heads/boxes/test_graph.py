"""Decoding and suppression, on a network that returns logits of our choosing."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from ads.export.assemble import assemble
from ads.export.from_torch import to_onnx
from ads.heads.registry import heads_of
from ads.runtimes.pytorch.eager import Eager
from ads.serve.model import Model
from ads.spec.card import Card, HeadCard
from ads.spec.detector import Detector, Scale
from ads.spec.frame import Input, Size
from tests.helpers import ONNX_RUNTIMES, labels_of, open_file

SCALES = (Scale(16, ((20, 10), (10, 30)), 2.0), Scale(32, ((40, 40),)))
DETECTOR = Detector(SCALES)
SPEC = Input(Size(64, 32), stride=32)
FRAME = np.zeros((32, 64, 3), np.uint8)


class Fixed(torch.nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.register_buffer("logits", torch.as_tensor(logits, dtype=torch.float32)[None])

    def forward(self, pixels):
        return self.logits + 1e-12 * pixels.mean()


def card_of(detector, spec=SPEC):
    return Card({"boxes": HeadCard("boxes", labels_of(3)).with_settings(detector)}, spec)


def results(logits, detector=DETECTOR, spec=SPEC, frame=FRAME):
    """From each runtime with and without suppression in the graph, and from PyTorch."""
    graph = to_onnx(Fixed(logits).eval(), torch.zeros(1, 3, 32, 64))
    for in_graph in (True, False):
        card = card_of(msgspec.structs.replace(detector, nms_in_graph=in_graph), spec)
        file = assemble(graph, card, Path("x"))
        for runtime in ONNX_RUNTIMES:
            with open_file(file, runtime) as model:
                yield model.predict(frame)
    heads = heads_of(card_of(detector, spec))
    yield Model(Eager(Fixed(logits), spec, heads, 1), heads, "torch").predict(frame)


def quiet():
    logits = np.zeros((18, 8))
    logits[:, 4:] = -20
    return logits


@pytest.mark.parametrize(
    ("spec", "frame_size", "expected"),
    [
        ({}, (64, 32), [22, 9, 42, 32]),
        ({}, (128, 96), [44, 27, 84, 96]),
        ({"camera": Size(128, 96)}, (128, 96), [44, 27, 84, 96]),
        ({"resize": "letterbox"}, (100, 100), [18.75, 28.125, 81.25, 100]),
        ({"resize": "letterbox", "camera": Size(100, 100)}, (100, 100), [18.75, 28.125, 81.25, 100]),
    ],
)
def test_one_box_on_paper(spec, frame_size, expected):
    # Row 1, column 1, the second anchor: x = (1 + 2 * 0.75 - 0.5) * 16 and y = 24; 2 * 10 wide and 30 tall.
    logits = quiet()
    logits[11] = [np.log(3), 0, np.log(2), 0, 0, -20, -20, np.log(4)]
    frame = np.zeros((*frame_size[::-1], 3), np.uint8)
    for result in results(logits, DETECTOR, replace(SPEC, **spec), frame):
        assert np.allclose(result.boxes, [expected], atol=1e-3)
        assert (result.class_ids.tolist(), result.scores.tolist()) == ([2], [pytest.approx(0.4)])


def test_no_detections_are_empty_arrays():
    for result in results(quiet()):
        assert (result.boxes.shape, result.scores.shape, result.class_ids.shape) == ((0, 4), (0,), (0,))
        assert result.as_record() == {"boxes": []} and not result.draw(FRAME).any()


def test_an_overlap_of_exactly_the_limit_keeps_both_boxes():
    logits = quiet()
    logits[16:18, 4:6] = [[9, 9], [8, 8]]  # 96 wide and 32 apart: they share 64 of 128.
    detector = Detector((SCALES[0], Scale(32, ((96, 16),))), nms_iou=0.5)
    assert [len(result.boxes) for result in results(logits, detector)] == [2] * 5


@pytest.mark.parametrize(("most", "per_class"), [(300, 100), (5, 100), (300, 2)])
def test_suppression_is_torchvisions(most, per_class):
    logits = np.random.default_rng(0).normal(0.7, 0.7, (18, 8))
    loose = heads_of(card_of(Detector(SCALES, nms_iou=1.0)))
    outputs = Eager(Fixed(logits), SPEC, loose, 1).run(FRAME[None])
    places, class_ids = np.nonzero(outputs["class_scores"][0] > 0.25)
    boxes, scores = outputs["boxes"][0][places], outputs["class_scores"][0][places, class_ids]
    kept = batched_nms(*map(torch.tensor, (boxes, scores, class_ids)), 0.3).numpy()
    assert 6 < len(kept) < len(boxes)
    kept = [each for at, each in enumerate(kept) if (class_ids[kept[:at]] == class_ids[each]).sum() < per_class][:most]
    for result in results(logits, Detector(SCALES, 0.25, 0.3, True, most, per_class)):
        assert np.array_equal(result.class_ids, class_ids[kept])
        assert np.allclose(result.boxes, boxes[kept].clip(0, (64, 32) * 2), atol=1e-3)
