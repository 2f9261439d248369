"""What `predict` adds to a runtime, and what a long life does to a process."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ads
from ads.artifact.tensors import FRAME
from ads.spec.frame import Input, Size
from benchmarks.memory import peak_kb
from benchmarks.subjects import THREADS, frames, subject, trained_path
from benchmarks.timing import back_to_back
from tests.helpers import ONNX_RUNTIMES, export_network, labels_of, mask_model_card, python, write_video

pytestmark = pytest.mark.parametrize("runtime", ONNX_RUNTIMES)

_LIFE = """
import json, os, re, sys, numpy, ads
path, runtime, loads, frames = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
frame, seen = numpy.zeros((48, 64, 3), "uint8"), []
for load in range(loads):
    with ads.load(path, runtime) as model:
        for step in range(frames):
            model.predict(frame)
            if load * frames + step + 1 in (loads * frames // 50, loads * frames):
                status = open("/proc/self/status").read()
                seen.append([int(re.search(name + r":\\s*(\\d+)", status)[1]) for name in ("VmRSS", "Threads")])
print(json.dumps(seen))
"""

_PREDICT = """
import sys
from ads.cli.main import main
main(["predict", *sys.argv[1:]], standalone_mode=False)
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    torch.manual_seed(0)
    network = torch.nn.Conv2d(3, 4, 3, padding=1)
    card = mask_model_card(labels_of(4), Input(Size(64, 48)))
    return export_network(network, card, tmp_path_factory.mktemp("tiny")).files["fp32"].path


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    source, folder = subject("deeplabv3plus"), tmp_path_factory.mktemp("real")
    min_agreement = 0.999 if trained_path("deeplabv3plus") else 0.9
    return export_network(source.network, source.card, folder, min_agreement=min_agreement).files["fp32"].path


@pytest.mark.parametrize("size", ["tiny", "real"])
def test_predict_overhead(benchmark, record, request, size, runtime):
    with ads.load(request.getfixturevalue(size), runtime, threads=THREADS) as model:
        frame_bgr, adapter = np.zeros((*model.card.input.size[::-1], 3), np.uint8), model._adapter
        batch = frame_bgr[None]
        bare = {
            "onnxruntime": lambda: adapter._session.run(None, {FRAME: batch}),
            "openvino": lambda: adapter._request.infer([batch]),
        }[runtime]
        bare_ms, added_ms = back_to_back(benchmark, lambda: model.predict(frame_bgr), bare)
    record(f"bare {bare_ms:.3f} ms, predict adds {added_ms:.3f} ms ({added_ms / bare_ms:.1%})")
    assert added_ms < max(0.3, 0.03 * bare_ms)


@pytest.mark.parametrize(("loads", "count"), [(1, 50_000), (200, 1)], ids=["50000 frames", "200 loads"])
def test_a_long_life(record, tiny, runtime, loads, count):
    """From the end of the first fiftieth, when the runtime has started its threads, to the end."""
    (early_kb, early_threads), (late_kb, late_threads) = json.loads(python(_LIFE, tiny, runtime, loads, count))
    record(f"{early_kb / 1024:.1f} to {late_kb / 1024:.1f} MB, {early_threads} to {late_threads} threads")
    assert late_kb < 1.05 * early_kb and late_threads == early_threads


def test_four_threads(record, real, runtime):
    samples = [sample.frame_bgr for sample in frames("test").spread(100)]
    with ads.load(real, runtime, threads=THREADS) as model, ThreadPoolExecutor(4) as pool:
        pairs = zip(list(pool.map(model.predict, samples)), map(model.predict, samples), strict=True)
        equal = sum(np.array_equal(together.mask, alone.mask) for together, alone in pairs)
    record(f"{equal} of {len(samples)} masks equal the serial ones")
    assert equal == len(samples)


def test_predict_command_memory(record, tiny, runtime, tmp_path):
    clip = write_video(tmp_path / "clip.avi", [frames("test")[0].frame_bgr] * 2000)
    command = (tiny, clip, "-o", tmp_path / "a.mp4", "--runtime", runtime, "--frames")
    few_kb, many_kb = (peak_kb(_PREDICT, *command, count) for count in (200, 2000))
    record(f"peak {few_kb / 1024:.0f} MB with 200 frames, {many_kb / 1024:.0f} MB with 2000")
    assert many_kb < 1.05 * few_kb
