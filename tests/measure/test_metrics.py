import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ads.heads.confusion import confusion
from ads.heads.mask.accuracy import mask_accuracy
from ads.heads.parity import ParityTally
from ads.measure.checks import check_parity, misses
from ads.measure.latency import summarise
from ads.spec.precision import FP32


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 10**6), st.sampled_from([2, 5, 11, 255]), st.integers(1, 3))
def test_accuracy_equals_scikit_learns(seed, classes, frames):
    rng = np.random.default_rng(seed)
    truth = rng.choice([*rng.integers(classes, size=4), 255], (frames, 9, 7)).astype(np.uint8)
    predicted = np.where((rng.random(truth.shape) < 0.5) & (truth != 255), truth, rng.integers(classes, size=7))
    matrix = sum(confusion(*pair, classes) for pair in zip(truth, predicted.astype(np.uint8), strict=True))
    ours = mask_accuracy(matrix, [str(index) for index in range(classes)])
    pair = truth[truth != 255], predicted[truth != 255]
    assert ours.miou == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert ours.pixel_accuracy == pytest.approx(metrics.accuracy_score(*pair))
    assert ours.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(*pair))
    present = [iou for iou in ours.class_iou.values() if iou is not None]
    assert present == pytest.approx(metrics.jaccard_score(*pair, average=None))


def test_an_absent_class_is_absent():
    score = mask_accuracy(confusion(np.uint8([0, 0, 1, 255]), np.uint8([0, 1, 1, 2]), 3), "abc")
    assert score.class_iou == {"a": 0.5, "b": 0.5, "c": None}
    assert score.miou == 0.5


def parity_of(wrong_per_frame):
    tally = ParityTally("abc")
    for index, wrong in enumerate(wrong_per_frame):
        reference = np.uint8(np.arange(1000) % 2)
        candidate = np.where(np.arange(1000) < wrong, 2, reference).astype(np.uint8)
        tally.add(f"frame {index}", index, tally.count(reference, candidate))
    return tally.result()


@pytest.mark.parametrize(
    ("wrong_per_frame", "expected"),
    [
        ([1, 1, 1], []),
        ([5, 0, 0, 0, 0], []),
        ([1, 1, 2], ["99.866% of pixels agree, below 99.900%"]),
        ([0] * 9 + [6], ["99.400% of pixels agree in frame 9, below 99.500%"]),
    ],
)
def test_parity_limits_hold_overall_and_in_each_frame(wrong_per_frame, expected):
    assert misses(check_parity(parity_of(wrong_per_frame), FP32.pixel_parity.overall)) == expected


def test_a_loose_limit_still_catches_a_frame_that_is_mostly_wrong():
    checks = check_parity(parity_of([0] * 9 + [600]), 0.8)
    assert misses(checks) == ["40.000% of pixels agree in frame 9, below 50.000%"]


def test_a_class_that_the_reference_never_predicts_is_unchecked():
    assert parity_of([10]).class_iou == {"a": 0.99, "b": 0.99, "c": None}


def test_percentiles_need_samples_beyond_them_and_outliers_stay():
    few, many = summarise([1.0] * 8 + [900.0]), summarise(range(100, 0, -1))
    assert (few.p50, few.p90, few.p99, few.max) == (1, None, None, 900)
    assert (many.p50, many.p90, many.p99, many.max) == (50, 90, 99, 100)
    assert summarise(range(99)).p99 is None
