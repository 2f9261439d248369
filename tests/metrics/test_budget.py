import pytest

from ads.heads.confusion import Accuracy
from ads.measure.budget import cost
from ads.spec.card import Budget

PIXELS = {"road": 10**6, "pedestrian": 5000, "sign": 4999, "train": 0}


def scored(*ious):
    return Accuracy(0, 0, 0, dict(zip(PIXELS, ious, strict=True)), PIXELS)


def shortfalls(ious, budget):
    return cost(scored(0.9, 0.4, 0.3, None), scored(*ious), budget).shortfalls(budget)


@pytest.mark.parametrize(
    ("ious", "budget", "expected"),
    [
        ((0.9, 0.385, 0.3, 0.0), Budget(), []),
        ((0.9, 0.375, 0.3, None), Budget(), ["pedestrian IoU drops by 2.50 points, over its budget of 2"]),
        ((0.885, 0.385, 0.285, None), Budget(), ["mIoU drops by 1.50 points, over its budget of 1"]),
        ((0.9, 0.4, 0.275, None), Budget(), []),
        (
            (0.9, 0.4, 0.29, None),
            Budget(classes={"sign": 0.005}),
            ["sign IoU drops by 1.00 points, over its budget of 0.5"],
        ),
        ((0.9, 0.375, 0.3, None), Budget(classes={"pedestrian": 0.03}), []),
    ],
    ids=["within", "one class", "the mean", "too rare to judge", "rare but named", "named and looser"],
)
def test_the_budget_holds_for_the_mean_and_for_each_class(ious, budget, expected):
    assert shortfalls(ious, budget) == expected
