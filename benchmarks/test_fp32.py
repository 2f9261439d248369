"""Frame to mask in FP32, beside the stock path."""

import pytest

import ads
from benchmarks import stock
from benchmarks.subjects import THREADS, exported, frames, weights_of
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES

NO_SLOWER = 1 / 1.05
TARGETS = {("segnet-224", "openvino"): 3.0}


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("name", ["segnet", "segnet-224", "segnet-slim", "deeplabv3plus"])
def test_fp32(benchmark, record, name, runtime):
    with ads.load(exported(name).path, runtime, threads=THREADS) as model:
        sides = {"ads": model.predict, "stock": stock.predictor(stock.runner(stock.file_of(name), runtime), model.card)}
        ms = in_turn(benchmark, sides, frames("test")[0].frame_bgr)
    ratio = ms["stock"] / ms["ads"]
    record(f"stock {ms['stock']:.1f} ms, ads {ms['ads']:.1f} ms, {ratio:.2f} times as fast ({weights_of(name)})")
    assert ratio >= TARGETS.get((name, runtime), NO_SLOWER)
