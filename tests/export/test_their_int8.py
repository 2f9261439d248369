"""A file that ONNX Runtime's own quantiser made becomes `int8.onnx`, and is gated against its float model."""

import re

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ads
from ads.datasets.sources import open_frames
from tests.export.sources.graphs import arguments_for, results_of, write_onnx
from tests.helpers import ONNX_RUNTIMES, UNIT_RGB, ads_command, refusal, run_graph

CLASSES = ["a", "b", "c"]
NETWORK = """
    (float[1, 3, 64, 96] x) => (float[1, 3, 64, 96] y) {
        wide = Conv<pads = [1, 1, 1, 1]>(x, first)
        active = Relu(wide)
        y = Conv(active, second)
    }"""


def pixels_of(frame_bgr):
    return (frame_bgr[None, ..., ::-1].transpose(0, 3, 1, 2) / 255).astype(np.float32)


def float_file(path, order=(0, 1, 2), output="y"):
    """The brightest channel wins."""
    first = np.zeros((16, 3, 3, 3), np.float32)
    first[range(16), np.arange(16) % 3, 1, 1] = 1
    second = 10 * np.eye(16, dtype=np.float32)[list(order)][..., None, None]
    return write_onnx(path, re.sub(r"\by\b", output, NETWORK), first=first, second=second)


def quantised(source, scenes, form="QDQ"):
    feeds = iter({"x": pixels_of(sample.frame_bgr)} for sample in open_frames(scenes, "train").spread(4))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    path = source.with_name("theirs.onnx")
    quantization.quantize_static(
        source,
        path,
        Reader(),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )
    return path


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_it_is_taken_as_it_is_and_gated_against_its_float_model(form, scenes, frame, tmp_path):
    plain = float_file(tmp_path / "float.onnx")
    theirs = quantised(plain, scenes, form)
    ads_command(*arguments_for(theirs, CLASSES, *UNIT_RGB, "--reference", plain))
    expected = run_graph(theirs.read_bytes(), "onnxruntime", pixels_of(frame))[0][0].argmax(axis=0)
    for result in results_of(tmp_path / "out", frame, variant="int8"):
        assert np.mean(result.mask == expected) > 0.98
    assert onnx.load(tmp_path / "out/reference.onnx") == onnx.load(plain)
    report = ads.bench_model(tmp_path / "out/int8.onnx", data=scenes / "val", runtime=ONNX_RUNTIMES)
    assert report.passed and all(result.integer_convolutions == 2 for result in report.results)


def test_the_gate_fails_one_that_is_not_its_float_model(scenes, tmp_path):
    theirs = quantised(float_file(tmp_path / "other.onnx", order=(1, 0, 2), output="scores"), scenes)
    ads_command(*arguments_for(theirs, CLASSES, *UNIT_RGB, "--reference", float_file(tmp_path / "float.onnx")))
    report = ads.bench_model(tmp_path / "out", data=scenes / "val", runtime="onnxruntime")
    assert [result.exit_code for result in report.results] == [0, 1]


def test_alone_it_is_no_reference_for_itself(scenes, tmp_path):
    plain = float_file(tmp_path / "float.onnx")
    theirs = quantised(plain, scenes)
    assert "is not quantised" in refusal(*arguments_for(plain, CLASSES, *UNIT_RGB, "--reference", plain))
    assert "quantised too" in refusal(*arguments_for(theirs, CLASSES, *UNIT_RGB, "--reference", theirs))
    ads_command(*arguments_for(theirs, CLASSES, *UNIT_RGB))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["int8.onnx"]
    report = ads.bench_model(tmp_path / "out", data=scenes / "val", runtime="onnxruntime")
    assert report.exit_code == 2 and "float model" in report.reasons()[0]
