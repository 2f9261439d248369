"""The intervals, on seeded masks whose true IoU is known."""

from functools import partial

import numpy as np
import pytest

from ads.compare.intervals import difference_of, draw, scores_of
from ads.compare.units import MAX_GROUPS, divide
from ads.datasets.class_map import ClassMap
from ads.heads.mask.accuracy import MaskAccuracyTally
from tests.helpers import labels_of

new_tally = partial(MaskAccuracyTally, ClassMap.same(labels_of(2)))


def draws_of(shares_right, clips=None):
    """Each frame has 1000 pixels of each class, of which that share is right. So the IoU is share / (2 - share)."""
    units = divide(dict(enumerate(range(len(shares_right)) if clips is None else clips)))
    tallies = [new_tally() for _ in range(units.resampled.groups)]
    for index, share in enumerate(shares_right):
        right = round(1000 * share)
        tallies[units.group_of[index]].matrix[:2, :2] += [[right, 1000 - right], [1000 - right, right]]
    return draw(tallies, new_tally)


def width(estimate):
    return estimate.high - estimate.low


def test_intervals_cover_the_true_value_even_with_six_clips():
    rng = np.random.default_rng(0)
    clips = np.repeat(range(6), 5)
    covered = 0
    for _ in range(60):
        miou = scores_of(draws_of(rng.normal(0.8, 0.04, 6)[clips] + rng.normal(0, 0.01, 30), clips)).overall
        covered += miou.low <= 0.8 / 1.2 <= miou.high
    assert 53 <= covered < 60


def test_the_width_is_that_of_students_interval_carried_through_the_formula_of_iou():
    shares = np.random.default_rng(1).normal(0.8, 0.03, 10).round(3)
    slope = 2 / (2 - shares.mean()) ** 2
    expected = 2 * 2.262 * slope * shares.std(ddof=1) / np.sqrt(10)
    assert width(scores_of(draws_of(shares)).overall) == pytest.approx(expected, rel=0.12)


def test_clips_give_a_wider_interval_than_as_many_independent_frames():
    clips = np.repeat(range(8), 8)
    shares = np.random.default_rng(2).normal(0.8, 0.04, 8)[clips]
    assert width(scores_of(draws_of(shares, clips)).overall) > 2.5 * width(scores_of(draws_of(shares)).overall)


def test_pairing_finds_a_drop_that_the_two_intervals_hide_and_every_run_gives_the_same():
    shares = np.random.default_rng(3).normal(0.8, 0.05, 20)
    first, later = draws_of(shares), draws_of(shares - 0.005)
    difference = difference_of(first, later)
    assert scores_of(later).overall.high > scores_of(first).overall.value
    assert difference.overall.high < 0 and difference.classes["class 0"].high < 0
    assert difference == difference_of(draws_of(shares), draws_of(shares - 0.005))


def test_a_class_that_few_units_show_has_no_interval():
    tallies = [new_tally() for _ in range(8)]
    for tally in tallies:
        tally.matrix[0, 0] = 100
    tallies[0].matrix[1, :2] = 10, 30
    classes = scores_of(draw(tallies, new_tally)).classes
    assert (classes["class 1"].value, classes["class 1"].low) == (0.75, None) and classes["class 0"].low is not None


@pytest.mark.parametrize(
    ("lengths", "units"),
    [
        ([1] * 5000, {"single frame": 5000}),
        ([30] * 200, {"whole clip": 200}),
        ([20] * 5, {"whole clip": 5}),
        ([1000], {"block": 10}),
        ([90, 5, 5], {"block": 9, "whole clip": 2}),
    ],
)
def test_clips_stay_whole_unless_one_is_much_of_the_set(lengths, units):
    clips = np.repeat(range(len(lengths)), lengths).tolist()
    found = divide(dict(enumerate(clips)))
    assert found.resampled.units == units
    assert set(found.group_of.values()) == set(range(min(sum(units.values()), MAX_GROUPS)))
    if "block" not in units:
        assert len(set(zip(clips, found.group_of.values(), strict=True))) == len(lengths)
