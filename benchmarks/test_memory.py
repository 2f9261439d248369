"""Peak memory must not grow with the work, nor much with tuning."""

from functools import cache
from statistics import median

import pytest

from ads.export.assemble import as_file
from ads.export.tune.choices import Choices
from ads.export.tune.convolutions import by_shape
from ads.export.tune.tuner import read_graph
from ads.graph.rewrites import winograd
from benchmarks.memory import peak_kb
from benchmarks.subjects import THREADS, exported, tuned
from tests.helpers import ONNX_RUNTIMES

MAX_GROWTH = {"onnxruntime": 1.5, "openvino": 2.0}
"""OpenVINO keeps a second, repacked copy of Winograd's weights."""

_PREDICT = """
import sys
import numpy as np
import ads

with ads.load(sys.argv[1], sys.argv[2], threads=int(sys.argv[3])) as model:
    for _ in range(3):
        model.predict(np.zeros((360, 480, 3), np.uint8))
"""

_CALIBRATE = """
import sys, tempfile
from pathlib import Path
from unittest import mock
from ads.datasets.synthetic import Scenes
from ads.spec.frame import Size
from benchmarks.subjects import subject
from tests.helpers import export_network

source = subject("segnet-slim")
size = Size(320, 240)
count = int(sys.argv[1])
# A budget that cannot be met takes the export through every pass over the frames.
budget = {"max_miou_drop": 0, "max_class_drop": 0, "max_float_share": 0, "waive": ("enough_frames",)}
options = {"size": size, "data": Scenes(size, count), "min_agreement": 0.9, "int8": True, "calibration_frames": count}
# Only the number of frames to calibrate on may differ between two runs.
with tempfile.TemporaryDirectory() as folder, mock.patch("ads.export.quantise.run._MAX_VALIDATION_FRAMES", 2):
    report = export_network(source.network, source.card, Path(folder), **options, **budget)
assert "int8" in report.refusals
"""


def test_calibration_memory(record):
    few_kb, many_kb = (peak_kb(_CALIBRATE, count) for count in (16, 160))
    record(f"{few_kb / 1024:.0f} MB with 16 frames, {many_kb / 1024:.0f} MB with 160")
    assert many_kb < 1.1 * few_kb


@cache
def usual_peak_kb(path, runtime):
    """The peak differs by a tenth from one process to the next, so this is a median."""
    return median(peak_kb(_PREDICT, path, runtime, THREADS) for _ in range(5))


def assert_little_growth(record, file, runtime):
    default_kb = usual_peak_kb(exported("deeplabv3plus").path, runtime)
    found_kb = usual_peak_kb(file.path, runtime)
    record(f"{found_kb / 1024:.0f} MB against {default_kb / 1024:.0f} MB by default, {found_kb / default_kb:.2f} times")
    assert found_kb < MAX_GROWTH[runtime] * default_kb


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_tuned_memory(record, runtime):
    assert_little_growth(record, tuned("deeplabv3plus", runtime)[0], runtime)


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("weights_first", [False, True])
def test_memory_with_winograd_in_every_layer(record, tmp_path, weights_first, runtime):
    """The tuner chooses no more layers than these, on any machine."""
    default = exported("deeplabv3plus")
    model = read_graph(default)
    form = winograd.Form(4, 400, weights_first)
    choices = Choices(layers={name: form for names in by_shape(model.graph).values() for name in names})
    file = as_file(choices.applied(model, default.card), default.card, tmp_path / "fp32.onnx").sealed(default.self_test)
    file.path.write_bytes(file.content)
    assert_little_growth(record, file, runtime)
