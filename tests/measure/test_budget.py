from statistics import fmean

import pytest

from ads.heads.mask.accuracy import IOU, MaskAccuracy
from ads.measure.budget import check_budget, cost_of
from ads.measure.checks import misses
from ads.spec.origin import Budget

PIXELS = {"road": 10**6, "pedestrian": 5000, "sign": 4999, "train": 0}


def scored(*ious):
    miou = fmean(iou for iou in ious if iou is not None)
    return MaskAccuracy(miou=miou, class_iou=dict(zip(PIXELS, ious, strict=True)), class_pixels=PIXELS)


def shortfalls(ious, budget):
    cost = cost_of(scored(0.9, 0.4, 0.3, None), scored(*ious), budget)
    return misses(check_budget(cost, budget, IOU, "FP32"))


@pytest.mark.parametrize(
    ("ious", "budget", "expected"),
    [
        ((0.9, 0.385, 0.3, 0.0), Budget(), []),
        ((0.9, 0.375, 0.3, None), Budget(), ["pedestrian IoU drops by 2.50 points against FP32, over its budget of 2"]),
        ((0.885, 0.385, 0.285, None), Budget(), ["mIoU drops by 1.50 points against FP32, over its budget of 1"]),
        ((0.9, 0.4, 0.275, None), Budget(), []),
        (
            (0.9, 0.4, 0.29, None),
            Budget(classes={"sign": 0.005}),
            ["sign IoU drops by 1.00 points against FP32, over its budget of 0.5"],
        ),
        ((0.9, 0.375, 0.3, None), Budget(classes={"pedestrian": 0.03}), []),
    ],
    ids=["within", "one class", "the mean", "too rare to judge", "rare but named", "named and looser"],
)
def test_the_budget_holds_for_the_mean_and_for_each_class(ious, budget, expected):
    assert shortfalls(ious, budget) == expected


@pytest.mark.parametrize("ious", [(0.9, 0.4, 0.0, None), (0.5, 0.1, 0.3, None), (0.9, 0.1, 0.3, 0.0)])
def test_a_drop_in_miou_is_the_difference_of_the_two_mious(ious):
    """Neither a rare class nor a stray pixel of an absent one may set the figure apart from those that are shown."""
    reference, candidate = scored(0.9, 0.4, 0.3, None), scored(*ious)
    cost = cost_of(reference, candidate, Budget())
    assert cost.overall == reference.miou - candidate.miou
    message = check_budget(cost, Budget(), IOU, "FP32")[0].message
    if ious[-1] is None:
        assert message.startswith(f"mIoU drops by {100 * cost.overall:.2f} points")
    else:
        assert message.startswith("the mean IoU of the classes that both are scored on drops by 10.00 points")
