"""Operators that an exporter or a runtime gets wrong are rewritten, or else named. The oracle is PyTorch."""

import itertools
import sys

import numpy as np
import onnx
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

import ads
from ads.export.from_torch import to_onnx
from ads.graph.builder import serialise
from tests.helpers import run_graph


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first = nn.Conv2d(3, 3, 1)
        self.last = nn.Conv2d(3, 3, 1)
        self.function = function

    def forward(self, pixels):
        return self.last(self.function(self.first(pixels)))


class Troublesome(nn.Module):
    def forward(self, planes):
        offsets = planes.repeat(1, 5, 1, 1)[:, :18]
        written = planes.clone()
        written[:, :, 1:3, 4:4] = 1
        return {
            "a write to an empty slice": written,
            "an average beyond the padding": functional.avg_pool2d(planes, 3, 2, 1, ceil_mode=True),
            "a window that starts in the padding": functional.avg_pool2d(planes, 2, 2, 1, ceil_mode=True),
            "a divisor": functional.avg_pool2d(planes, 3, 2, 1, divisor_override=2),
            "a dilated maximum": functional.max_pool2d(planes, 2, 3, 0, 2, ceil_mode=True),
            "uneven bins": functional.adaptive_max_pool2d(planes, (3, 4)),
            "their winners": functional.adaptive_max_pool2d(planes, (9, 4), return_indices=True)[1],
            "antialiasing": functional.interpolate(planes, (3, 4), mode="bilinear", antialias=True),
            "cubic antialiasing": functional.interpolate(planes, (5, 25), mode="bicubic", antialias=True),
            "at an uneven scale": functional.interpolate(planes, scale_factor=0.5, mode="bicubic", antialias=True),
            "a scale of 0.7": functional.interpolate(planes, scale_factor=0.7, mode="bilinear"),
            "circular padding": functional.pad(planes, (1, 2, 3, 0), "circular"),
            "a gather from a slice": planes[:, :2].gather(2, planes[:, 2:].argmax(2, keepdim=True)),
            "a tiny guard": planes.relu() / (planes.relu() + 1e-9),
            "a deformable convolution": torchvision.ops.deform_conv2d(
                planes, offsets, torch.ones(2, 4, 3, 3), padding=1
            ),
        }


def test_troublesome_operators_give_pytorchs_values_on_both_runtimes():
    planes = torch.randn(1, 4, 7, 10, generator=torch.Generator().manual_seed(0))
    content = serialise(to_onnx(Troublesome().eval(), planes))
    onnx.checker.check_model(content, full_check=True)
    for runtime in ("onnxruntime", "openvino"):
        found = run_graph(content, runtime, planes.numpy())
        for (name, expected), ours in zip(Troublesome()(planes).items(), found, strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=f"{name}, on {runtime}")


def export(source, folder):
    if callable(source):
        torch.manual_seed(0)
        source = Step(source)
    described = {"labels": ["a", "b", "c"], "size": (32, 32), "mean": [0.5] * 3, "std": [0.2] * 3, "channels": "rgb"}
    return ads.export_model(source, folder / "out", **described)


def branches(planes):
    if planes.mean() > 0:
        return planes
    return -planes


def test_a_branch_on_the_data_is_named_by_its_line_and_the_advice_works(tmp_path, capfd):
    with pytest.raises(ads.InputError, match=r"line \d+ of .*test_operators.py \(`if planes.mean\(\) > 0:`\).*where"):
        export(branches, tmp_path)
    assert "def forward" not in capfd.readouterr().err
    export(lambda planes: torch.where(planes.mean() > 0, planes, -planes), tmp_path)


def test_an_operator_without_an_onnx_form_is_named(tmp_path):
    with pytest.raises(ads.InputError, match=r"no ONNX form of the operator aten.cummax.* of .*test_operators.py"):
        export(lambda planes: planes.cummax(2)[0], tmp_path)


def test_a_random_node_is_named(tmp_path):
    with pytest.raises(ads.CheckFailedError, match=r"RandomNormal.* after the layer .*first is random"):
        export(lambda planes: planes + torch.randn_like(planes), tmp_path)


@pytest.mark.slow
def test_a_graph_that_parts_from_pytorch_is_named_by_the_next_layer(tmp_path):
    def otherwise_in_export(planes):
        return planes.roll(3 if torch.compiler.is_exporting() else 1, 2)

    with pytest.raises(ads.CheckFailedError, match=r"The input of .*last is the first to differ.*Slice"):
        export(otherwise_in_export, tmp_path)


@pytest.mark.slow
def test_a_state_is_not_taken_for_rounding(tmp_path):
    calls = itertools.count()
    with pytest.raises(ads.CheckFailedError, match="two answers for one frame"):
        export(lambda planes: planes.roll(next(calls), 2), tmp_path)


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (  # OpenVINO divides integers as floats, which end at 2**24.
            "a = Mul(x, many) b = Cast<to = 7>(a) c = Add(b, large) [odd] d = Mod(c, seven) y = Cast<to = 1>(d)",
            ads.CheckFailedError,
            "openvino differs from onnxruntime first at the Mod node 'odd'",
        ),
        (
            "[odd] b = Det(x) c = Reshape(b, each) y = Add(x, c)",
            ads.InferenceError,
            "openvino cannot run the Det node 'odd'",
        ),
    ],
)
def test_the_node_and_the_runtime_are_named_and_the_advice_works(tmp_path, monkeypatch, step, error, message):
    text = f"""
    <ir_version: 8, opset_import: ["" : 18]>
    g (float[1, 3, 32, 32] x) => (float[1, 3, 32, 32] y)
    <float many = {{3.1234}}, int64 large = {{1000000000}}, int64 seven = {{7}}, int64[4] each = {{1, 3, 1, 1}}>
    {{ {step} }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "theirs.onnx")
    with pytest.raises(error, match=f"{message}.*only the vehicle's runtime") as refusal:
        export(tmp_path / "theirs.onnx", tmp_path)
    assert "src/" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "openvino", None)
    export(tmp_path / "theirs.onnx", tmp_path)
