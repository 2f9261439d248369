import numpy as np
import pytest

from ads.datasets.class_map import ClassMap
from ads.heads.boxes.settings import box_card
from ads.heads.parity import agreement_of
from ads.heads.registry import heads_of
from ads.imaging.boxes import Boxes
from ads.measure.limits import default_limits
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.precision import FP32
from ads.train.boxes import fit_anchors
from tests.helpers import labels_of

CARD = Card({"boxes": box_card(labels_of(2), ())}, Input(Size(64, 64)))
SCORING = heads_of(CARD)["boxes"].scoring(FP32)
SURE = ([0, 0, 100, 100], 0, 0.9)
ROW = [([left, 200, left + 10, 210], 1, 0.7) for left in range(0, 180, 20)]


def boxes(*rows):
    return Boxes.of(*([row[column] for row in rows] for column in range(3)))


def compared(expected, answer):
    return SCORING.compare(expected, answer, Size(400, 300), default_limits(SCORING).sureness)


@pytest.mark.parametrize(
    ("theirs", "ours", "agreements"),
    [
        ([SURE], [([0, 0, 100, 100.1], 0, 0.9001)], (1, 1)),
        ([SURE], [([0, 0, 100, 100], 1, 0.9)], (0, 0)),
        ([SURE], [([3, 0, 103, 100], 0, 0.9)], (0, 0)),
        ([SURE], [([0, 0, 100, 100], 0, 0.8)], (0, 0)),
        ([SURE, ([200, 0, 300, 50], 0, 0.2501)], [SURE], (0.5, 1)),
        ([SURE], [SURE, ([200, 0, 300, 50], 0, 0.3)], (0.5, 0.5)),
        ([SURE, *ROW], [([3, 0, 103, 100], 0, 0.9), *ROW], (9 / 11, 1)),
        ([SURE, ([0, 0, 100, 45], 0, 0.5)], [SURE], (0.5, 1)),
    ],
)
def test_boxes_match_by_class_overlap_and_score_and_the_edge_cases_are_near_ties(theirs, ours, agreements):
    found = compared(boxes(*theirs), boxes(*ours))
    assert (agreement_of(found.exact), agreement_of(found.beyond_ties)) == agreements


def test_two_empty_lists_prove_nothing():
    tally = SCORING.parity_tally()
    tally.add("frame", 0, compared(boxes(), boxes()).exact)
    assert SCORING.why_trivial(tally.result()) == "finds no box"


def test_precision_on_paper_and_a_crowd_is_neither_right_nor_wrong():
    truth = Boxes.of([SURE[0], [200, 0, 400, 200]], [0, 0], ignored=[False, True])
    found = boxes(SURE, ([210, 10, 230, 50], 0, 0.95), ([0, 150, 50, 200], 0, 0.5))
    tally = SCORING.accuracy_tally(ClassMap.same(CARD.labels))
    tally.add("a", truth, found)
    score = tally.result()
    assert (score.ap, score.class_precision) == (pytest.approx(1), {"class 0": 0.5, "class 1": None})
    assert score.recall_by_size == {"small": None, "medium": None, "large": 1}


def test_anchors_find_the_sizes_in_the_data():
    sizes = np.array([[8, 20], [40, 30], [200, 90]])
    sides = np.repeat(sizes, 100, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (300, 2))
    assert np.allclose(fit_anchors(sides, 3), sizes, rtol=0.03)
