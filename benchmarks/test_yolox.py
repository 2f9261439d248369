"""YOLOX-Nano, as a team would bring it: against the stock path, and through INT8, tuning and the gate."""

from contextlib import ExitStack

import cv2
import numpy as np
import pytest

import ads
from benchmarks import stock
from benchmarks.subjects import THREADS
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, real_data

DESCRIBED = {"decoder": "yolox", "labels": "coco"}


def source():
    return real_data("yolox") / "yolox_nano.onnx"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return ads.export_model(source(), tmp_path_factory.mktemp("yolox"), **DESCRIBED)["fp32"]


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_against_the_stock_path(benchmark, record, exported, runtime):
    frame_bgr = cv2.imread(str(min((real_data("bdd100k") / "images/val").iterdir())))
    with ExitStack() as stack:
        sides = {"ours": stack.enter_context(ads.load(exported, runtime, threads=THREADS)).predict}
        sides["stock"] = stock.yolox_predictor(stock.runner(source(), runtime))
        np.testing.assert_allclose(sides["ours"](frame_bgr).scores, sides["stock"](frame_bgr)[1], atol=1e-3)
        ms = in_turn(benchmark, sides, frame_bgr)
    record(f"ours {ms['ours']:.1f} ms, stock {ms['stock']:.1f} ms, {ms['stock'] / ms['ours']:.2f} times")
    assert ms["ours"] <= 1.05 * ms["stock"]


def test_through_int8_tuning_and_the_gate(record, tmp_path):
    coco = real_data("coco")
    ads.export_model(source(), tmp_path, **DESCRIBED, data=coco, int8=True, tune=True, runtime="openvino")
    report = ads.bench_model(tmp_path, data=coco)
    for each in report.results:
        record(f"{each.title}: AP {each.accuracy.ap:.4f}, AP50 {each.accuracy.ap50:.4f}, {each.latency_ms.p50:.1f} ms")
    assert report.passed, report.reasons()
