"""How a lossy file's limits follow from what export measured of it."""

import pytest

from ads.heads.boxes.settings import box_card
from ads.heads.mask.settings import mask_card
from ads.heads.registry import heads_of
from ads.measure.limits import default_limits
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.origin import Budget, Stray
from ads.spec.precision import FP32, INT8
from tests.helpers import labels_of

HEADS = heads_of(Card({"mask": mask_card(labels_of(2)), "boxes": box_card(labels_of(2), ())}, Input(Size(64, 64))))
EACH_HEAD = pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)


def looseness(head, strayed_by=None, budget=None, precision=INT8):
    """Each limit of a file whose every figure strayed by so much, signed so that more is looser."""
    scoring = head.scoring(precision)
    stray = None
    if strayed_by is not None:
        stray = Stray(dict.fromkeys(scoring.tolerances, strayed_by), {"class 0": strayed_by})
    limits = default_limits(scoring, budget, stray)
    found = {}
    for key, value in limits.values.items():
        limit = limits.for_class(key, "class 0") if isinstance(value, dict) else value
        found[key] = -limit if key.endswith("agreement") else limit
    return found


@EACH_HEAD
def test_a_file_that_was_broken_at_export_cannot_set_its_own_limits(head):
    assert looseness(head, strayed_by=1000) == looseness(head)


@EACH_HEAD
def test_a_file_that_strayed_little_is_held_closer_but_has_some_room(head):
    close, ceilings = looseness(head, strayed_by=0), looseness(head)
    assert all(close[key] <= ceilings[key] for key in ceilings) and close != ceilings
    assert close["min_agreement"] > -1 and close["sure_margin"] > 0


@EACH_HEAD
def test_only_a_larger_budget_raises_the_ceilings(head):
    usual, wide = looseness(head, 1000), looseness(head, 1000, Budget(overall=3 * Budget.overall))
    assert all(wide[key] >= usual[key] for key in usual) and wide["min_agreement"] > usual["min_agreement"]


@EACH_HEAD
def test_fp32_has_fixed_limits(head):
    assert looseness(head, 0, precision=FP32) == looseness(head, 1000, precision=FP32)
