"""The tuner's decisions. The clock is replaced wherever a test depends on who wins."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import ads
from ads.artifact.model_file import ModelFile
from ads.export.tune import convolutions, search
from ads.graph.rewrites import winograd
from ads.spec.frame import Input, Size
from ads.system.processor import processor_name
from tests.helpers import (
    ONNX_RUNTIMES,
    ads_command,
    export_network,
    labels_of,
    mask_model_card,
    python,
    refusal,
    snapshot,
)

FORM = winograd.Form(4, 100)


def rig(monkeypatch, gain):
    monkeypatch.setattr(convolutions, "_MIN_CHANNELS", 32)  # The tiny SegNet's widest layers.
    times_ms = np.array([[10.0] * 5, [10 / gain] * 5])
    monkeypatch.setattr(search.Search, "time", lambda self, *models: times_ms[: len(models)])
    monkeypatch.setattr(
        convolutions, "best_alternative", lambda shape, layers, opener: convolutions.Alternative(layers, FORM, 2)
    )


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    ("candidate_ms", "is_won"),
    [([9] * 5, True), ([9, 9, 30, 9, 9], True), ([9.95] * 5, False), ([5, 5, 5, 11, 11], False), ([11] * 5, False)],
)
def test_a_comparison_is_won_only_by_a_clear_and_steady_gain(candidate_ms, is_won):
    assert search.Comparison(np.full(5, 10), np.array(candidate_ms)).candidate_wins == is_won


def test_a_tuned_checkpoint_passes_the_gate_and_its_card_says_how(monkeypatch, trained, scenes, tmp_path):
    rig(monkeypatch, gain=2)
    output = ads_command("export", trained, "--data", scenes, "--tune", "--runtime", "OpenVINO", "-o", tmp_path).output
    tuning = ModelFile.read(tmp_path / "fp32.onnx").card.tuning
    assert (tuning.runtime, tuning.processor, tuning.untuned_ms, tuning.tuned_ms) == (
        "openvino",
        processor_name(),
        10,
        5,
    )
    assert tuning.choices["decoder.0.0"] == str(FORM) and "tail" in tuning.choices and "2.00 times as fast" in output
    assert operators(tmp_path / "fp32.onnx").count("Conv") == 8 - list(tuning.choices.values()).count(str(FORM))
    ads_command("bench", tmp_path, "--data", scenes, *(word for name in ONNX_RUNTIMES for word in ("--runtime", name)))
    assert "None of" in ads_command("diff", tmp_path, "--runtime", "onnxruntime").output


def test_the_graph_stays_as_it_was_if_nothing_is_faster(monkeypatch, exported, tmp_path):
    rig(monkeypatch, gain=0.9)
    assert "as it was" in ads_command("export", exported, "--tune", "--runtime", "onnxruntime", "-o", tmp_path).output
    assert operators(tmp_path / "fp32.onnx") == operators(exported / "fp32.onnx")
    assert ModelFile.read(tmp_path / "fp32.onnx").card.tuning.choices == {}


def test_a_lone_int8_file_is_tuned_and_keeps_its_masks(monkeypatch, quantised, frame, tmp_path):
    shutil.copy(quantised[0] / "int8.onnx", tmp_path)
    rig(monkeypatch, gain=2)
    ads_command("export", tmp_path / "int8.onnx", "--tune", "--runtime", "onnxruntime", "-o", tmp_path / "tuned")
    for runtime in ONNX_RUNTIMES:
        with ads.load(tmp_path / "int8.onnx", runtime) as before, ads.load(tmp_path / "tuned", runtime) as after:
            assert after.card.tuning.choices.keys() == {"unpooling", "tail"}
            assert np.array_equal(before.predict(frame).mask, after.predict(frame).mask)


class ShowsItsTies(nn.Module):
    """Its class is 1 in each window's winning cell, and it pools a plane that is flat."""

    def __init__(self):
        super().__init__()
        self.widen, self.before = nn.Conv2d(3, 48, 1), nn.Conv2d(48, 48, 3, padding=1)
        self.after = nn.Conv2d(48, 48, 3, padding=1, bias=False)
        nn.init.zeros_(self.widen.weight), nn.init.dirac_(self.after.weight)

    def forward(self, pixels):
        pooled, indices = nn.functional.max_pool2d(self.before(self.widen(pixels)), 2, return_indices=True)
        marks = self.after(nn.functional.max_unpool2d(pooled * 0 + 1, indices, 2))[:, :1]
        return torch.cat([1 - marks, marks], dim=1)


def test_winograd_is_given_up_where_it_breaks_a_pools_ties(monkeypatch, tmp_path):
    rig(monkeypatch, gain=2)
    torch.manual_seed(0)
    card = mask_model_card(labels_of(2), Input(Size(48, 32)))
    tuning = export_network(ShowsItsTies(), card, tmp_path, tune=True, runtime="onnxruntime").files["fp32"].card.tuning
    assert "before" in tuning.given_up and "after" in tuning.choices and tuning.agreement == 1


# The untuned form of unpooling is made to take 40 ms more, so that the real clock has a certain winner.
WITH_SLOW_UNPOOLING = """
import sys, time, onnx
sys.modules["torch"] = None
from ads.cli.main import main
from ads.export.tune import convolutions, search
from ads.measure import timing
search._COMPARISON_S, timing._TURN_S, convolutions._MIN_CHANNELS = 0, 0.002, 32
open_model = search.open_model

def open_slowed(file, *arguments):
    model = open_model(file, *arguments)
    if any(node.op_type == "DepthToSpace" for node in onnx.load_from_string(file.content).graph.node):
        predict = model.predict
        model.predict = lambda frame_bgr: time.sleep(0.04) or predict(frame_bgr)
    return model

search.open_model = open_slowed
main()
"""


def test_an_export_is_tuned_without_torch_on_the_real_clock(exported, frame, tmp_path):
    before, options = snapshot(exported), ("--tune", "--runtime", "onnxruntime", "--threads", 1)
    python(WITH_SLOW_UNPOOLING, "export", exported / "fp32.onnx", *options, "-o", tmp_path)
    assert snapshot(exported) == before
    assert "DepthToSpace" in operators(exported / "fp32.onnx")
    assert "DepthToSpace" not in operators(tmp_path / "fp32.onnx")
    with ads.load(tmp_path, "onnxruntime") as tuned, ads.load(tmp_path, "torch") as reference:
        tuning = tuned.card.tuning
        assert tuning.threads == 1 and "unpooling" in tuning.choices
        assert tuning.untuned_ms >= 40 and 0 < tuning.tuned_ms < tuning.untuned_ms
        assert np.mean(tuned.predict(frame).mask == reference.predict(frame).mask) > 0.995
    assert "tuned already" in refusal("export", tmp_path, "--tune", "--runtime", "openvino", "-o", tmp_path / "again")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ((), "add --tune"),
        (("--tune",), "Say which runtime"),
        (("--runtime", "openvino"), "Add --tune"),
        (("--tune", "--runtime", "torch"), "CPU runtimes"),
        (("--tune", "--runtime", "openvino", "--size", "64x64"), "--size was settled"),
        (("--tune", "--runtime", "openvino"), "would replace the untuned files"),
    ],
)
def test_what_cannot_be_tuned_is_refused_and_nothing_changes(own_export, options, reason):
    before = snapshot(own_export)
    assert reason in refusal("export", own_export, *options, "-o", own_export)
    assert snapshot(own_export) == before
