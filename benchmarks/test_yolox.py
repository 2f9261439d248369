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

SIDE = 416
DESCRIBED = {"decoder": "yolox", "labels": "coco"}


def source():
    return real_data("yolox") / "yolox_nano.onnx"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return ads.export_model(source(), tmp_path_factory.mktemp("yolox"), **DESCRIBED)["fp32"]


def stock_predictor(runtime):
    """The file as it is, with NumPy before and after, and OpenCV's suppression."""
    run = stock.runner(source(), runtime)
    cells = np.float32([(x, y, s) for s in (8, 16, 32) for y in range(SIDE // s) for x in range(SIDE // s)])

    def predict(frame_bgr):
        scale = SIDE / max(frame_bgr.shape)
        height, width = (int(side * scale) for side in frame_bgr.shape[:2])
        canvas = np.full((SIDE, SIDE, 3), 114, np.uint8)
        canvas[:height, :width] = cv2.resize(frame_bgr, (width, height))
        rows = run(np.ascontiguousarray(canvas.transpose(2, 0, 1)[None], np.float32))[0][0]
        sides = np.exp(rows[:, 2:4]) * cells[:, 2:]
        xywh = np.hstack([(rows[:, :2] + cells[:, :2]) * cells[:, 2:] - sides / 2, sides]) / scale
        scores = rows[:, 4:5] * rows[:, 5:]
        best = scores.max(axis=1)
        found = np.flatnonzero(best > 0.25)
        kept = found[list(cv2.dnn.NMSBoxes(xywh[found], best[found], 0, 0.45))]
        return xywh[kept], best[kept], scores[kept].argmax(axis=1)

    return predict


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_against_the_stock_path(benchmark, record, exported, runtime):
    frame_bgr = cv2.imread(str(min((real_data("bdd100k") / "images/val").iterdir())))
    with ExitStack() as stack:
        sides = {"ours": stack.enter_context(ads.load(exported, runtime, threads=THREADS)).predict}
        sides["stock"] = stock_predictor(runtime)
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
