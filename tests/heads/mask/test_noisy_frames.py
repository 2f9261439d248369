"""Noise all over an INT8 frame excuses small patches, and never a large object."""

import numpy as np
import pytest

from ads.heads.comparison import Sureness, margin_levels
from ads.heads.mask.scoring import MaskAnswer
from ads.heads.mask.settings import mask_card
from ads.heads.registry import heads_of
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.labels import Labels
from ads.spec.precision import INT8

SIZE = Size(400, 300)
ROAD, SKY, CAR = range(3)


def sure_losses(car_side, lost_side, car_margin=3.0, noisy_rows=100):
    """A car's corner is lost, in a frame where close calls flip in so many of its 300 rows."""
    labels = Labels(("road", "sky", "car"), ((0, 0, 0),) * 3)
    scoring = heads_of(Card({"mask": mask_card(labels)}, Input(SIZE)))["mask"].scoring(INT8)
    expected = np.full((300, 400), ROAD, np.uint8)
    margins = np.full(expected.shape, 0.2)
    expected[150 : 150 + car_side, :car_side] = CAR
    margins[expected == CAR] = car_margin
    mask = expected.copy()
    mask[:noisy_rows] = SKY
    mask[150 : 150 + lost_side, :lost_side] = ROAD
    reference = MaskAnswer(expected, margins=margin_levels(margins))
    found = scoring.compare(reference, MaskAnswer(mask), SIZE, Sureness(margin=2.5, min_area=0.002))
    return [(each.type, each.class_name) for each in found.mismatches if each.is_sure]


@pytest.mark.parametrize("car_side", [25, 80], ids=["whole", "beside others"])
@pytest.mark.parametrize("car_margin", [3.0, 12.0])
def test_a_sure_object_of_half_a_percent_may_not_vanish(car_side, car_margin):
    assert sure_losses(car_side, 25, car_margin) == [("lost", "car")]


def test_a_small_patch_is_put_down_to_the_noise():
    assert sure_losses(80, 18) == []


def test_an_object_with_a_slim_margin_may_vanish_only_in_a_noisy_frame():
    assert sure_losses(25, 25, car_margin=1.5) == []
    assert sure_losses(25, 25, car_margin=1.5, noisy_rows=1) == [("lost", "car")]
