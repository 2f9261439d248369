"""Adopting a stock export, and how steady and how small the gate is."""

import numpy as np
import pytest

import ads
from ads.bench import harness, plan
from ads.export.pipeline import Request
from ads.export.sources import onnx_file
from ads.export.sources.torch_source import export_checkpoint
from ads.export.sources.trial_run import Description
from ads.imaging.images import write_image
from benchmarks import stock
from benchmarks.subjects import SIZE, THREADS, frames, subject, trained_path, weights_of
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, SHIPPED, python

_PEAK_OF_BENCH = """
import sys
from pathlib import Path
from ads.bench import harness, plan
from ads.measure.timing import peak_memory_mb
run = harness.bench(Path(sys.argv[1]), plan.Request(frames=int(sys.argv[2]), runtimes=["openvino"]))
print(peak_memory_mb(), run.report.results[0].peak_memory_mb)
"""


def test_adopted(benchmark, record, tmp_path):
    source, test_frames = subject(name := "segnet-slim"), frames("test").spread(10)
    path = stock.export(source.network, tmp_path / "stock.onnx", SIZE)
    request = Request(frames=frames("val"), min_agreement=0.999 if trained_path(name) else 0.9)
    onnx_file.adopt(onnx_file.read(path), path, Description(source.card.labels), tmp_path / "out", request)
    with ads.load(tmp_path / "out", "openvino", threads=THREADS) as model:
        theirs = stock.predictor(path, "openvino", model.card)
        agreement = np.mean([model.predict(each.frame_bgr).mask == theirs(each.frame_bgr) for each in test_frames])
        ms = in_turn(benchmark, {"ads": model.predict, "stock": theirs}, test_frames[0].frame_bgr)
    ratio = ms["stock"] / ms["ads"]
    times = f"stock {ms['stock']:.0f} ms, adopted {ms['ads']:.0f} ms, {ratio:.1f} times"
    record(f"{times}, {agreement:.4%} of pixels equal ({weights_of(name)})")
    assert ratio >= 3 and agreement >= request.min_agreement


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    export_checkpoint(SHIPPED, folder := tmp_path_factory.mktemp("lite"), Request())
    return folder


def test_twenty_runs(record, shipped, tmp_path):
    """Each on other frames."""
    test_frames, passed = frames("test"), []
    for run in range(20):
        for sample in test_frames[run % len(test_frames) :: 20]:
            write_image(tmp_path / str(run) / f"{sample.name}.png", sample.frame_bgr)
        passed.append(harness.bench(shipped, plan.Request(tmp_path / str(run), runtimes=ONNX_RUNTIMES)).report.passed)
    record(f"{sum(passed)} passed")
    assert all(passed)


def test_bench_memory(record, shipped):
    few, many = (np.array(python(_PEAK_OF_BENCH, shipped, count).split(), float) for count in (30, 300))
    record(f"harness and worker: {few.round()} MB at 30 frames, {many.round()} MB at 300")
    assert (many < 1.1 * few).all()
