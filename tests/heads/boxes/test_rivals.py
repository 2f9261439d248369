"""Under suppression across classes, a change of class is a fault only if the reference was sure of the class."""

import numpy as np
import pytest

from ads.artifact.tensors import FINITE
from ads.heads.boxes.settings import configure_boxes
from ads.heads.comparison import Sureness
from ads.heads.registry import as_references
from ads.imaging.boxes import Boxes
from ads.spec.card import Card, HeadCard
from ads.spec.frame import Input, Size
from ads.spec.precision import INT8
from tests.helpers import labels_of

SIZE = Size(64, 64)
CORNERS = [8, 8, 40, 40]


def sure_mismatches(rival_score, answer, tmp_path):
    settings = {"decoder": "boxes", "across_classes": True}
    card = Card({"boxes": configure_boxes(HeadCard("boxes", labels_of(2)), settings)}, Input(SIZE))
    head = as_references(card)["boxes"]
    outputs = head.reference(np.array([[[*CORNERS, 0.9, rival_score]]], np.float32))
    assert outputs[FINITE]
    scoring = head.scoring(INT8)
    scoring.save(tmp_path / "frame", scoring.answer(head.decode(outputs, None, SIZE)))
    found = scoring.compare(scoring.load(tmp_path / "frame", SIZE), answer, SIZE, Sureness(1.2, 0.001))
    return [each.type for each in found.mismatches if each.is_sure]


@pytest.mark.parametrize(("rival_score", "expected"), [(0.85, []), (0.1, ["lost", "phantom"])])
def test_another_class_in_its_place(rival_score, expected, tmp_path):
    assert sure_mismatches(rival_score, Boxes.of([CORNERS], [1], [0.88]), tmp_path) == expected


def test_a_rival_does_not_excuse_a_box_that_vanished(tmp_path):
    assert sure_mismatches(0.85, Boxes.of([[50, 50, 60, 60]], [1], [0.3]), tmp_path) == ["lost"]
