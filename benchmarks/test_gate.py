"""Adopting a stock export, and how steady and how small the gate is."""

import numpy as np
import pytest

import ads
from ads.imaging.images import write_image
from benchmarks import stock
from benchmarks.subjects import SIZE, THREADS, camvid_root, frames, subject, trained_path, weights_of
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, SHIPPED, python

_PEAK_OF_BENCH = """
import sys
import ads
from ads.measure.timing import peak_memory_mb
report = ads.bench_model(sys.argv[1], frames=int(sys.argv[2]), runtime="openvino")
print(peak_memory_mb(), report.results[0].peak_memory_mb)
"""


def test_adopted(benchmark, record, tmp_path):
    name = "segnet-slim"
    source = subject(name)
    test_frames = frames("test").spread(10)
    path = stock.export(source.network, tmp_path / "stock.onnx", SIZE)
    min_agreement = 0.999 if trained_path(name) else 0.9
    labels = source.card.labels.names
    ads.export_model(
        path,
        tmp_path / "out",
        labels=labels,
        normalisation="imagenet",
        channels="rgb",
        data=camvid_root(),
        min_agreement=min_agreement,
    )
    with ads.load(tmp_path / "out", "openvino", threads=THREADS) as model:
        theirs = stock.predictor(stock.runner(path, "openvino"), model.card)
        agreement = np.mean([model.predict(each.frame_bgr).mask == theirs(each.frame_bgr) for each in test_frames])
        ms = in_turn(benchmark, {"ads": model.predict, "stock": theirs}, test_frames[0].frame_bgr)
    ratio = ms["stock"] / ms["ads"]
    times = f"stock {ms['stock']:.0f} ms, adopted {ms['ads']:.0f} ms, {ratio:.1f} times"
    record(f"{times}, {agreement:.4%} of pixels equal ({weights_of(name)})")
    assert ratio >= 3 and agreement >= min_agreement


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lite")
    ads.export_model(SHIPPED, folder)
    return folder


def test_twenty_runs(record, shipped, tmp_path):
    """Each on other frames."""
    test_frames, passed = frames("test"), []
    for run in range(20):
        for sample in test_frames[run % len(test_frames) :: 20]:
            write_image(tmp_path / str(run) / f"{sample.name}.png", sample.frame_bgr)
        passed.append(ads.bench_model(shipped, data=tmp_path / str(run), runtime=ONNX_RUNTIMES).passed)
    record(f"{sum(passed)} passed")
    assert all(passed)


def test_bench_memory(record, shipped):
    few, many = (np.array(python(_PEAK_OF_BENCH, shipped, count).split(), float) for count in (30, 300))
    record(f"harness and worker: {few.round()} MB at 30 frames, {many.round()} MB at 300")
    assert (many < 1.1 * few).all()
