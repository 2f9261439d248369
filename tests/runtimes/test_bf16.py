"""`precision="bf16"`. PyTorch computes it on any processor. OpenVINO needs the instructions, so `rounded` stands in."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import ads
from ads.artifact.model_file import ModelFile
from ads.heads.registry import heads_of
from ads.runtimes import diagnosis, openvino, registry
from ads.runtimes.bf16 import bf16_advice
from ads.runtimes.pytorch.eager import Eager, round_weights_to_bf16
from ads.spec.card import Card, HeadCard
from ads.spec.detector import Detector
from ads.spec.frame import Input, Size
from ads.spec.precision import BF16, INT8, effective_precision
from ads.system import processor
from tests.helpers import ads_command, edit_file, labels_of, refusal, swap_channels
from tests.runtimes.rounded import ROUNDED


@pytest.fixture
def rounded(monkeypatch):
    monkeypatch.setitem(registry.BUILT_IN, ROUNDED.name, ROUNDED)


@pytest.fixture
def with_bf16(monkeypatch):
    monkeypatch.setattr(processor, "features", lambda: ["avx2", "avx512f", "avx512_bf16"])


def test_torch_convolves_in_bf16_only_when_asked(exported, frame, with_bf16):
    for asked, name, dtype in ((None, "fp32", torch.float32), ("bf16", "bf16", torch.bfloat16)):
        seen = set()

        def note(module, inputs, output, seen=seen):
            if isinstance(module, nn.Conv2d):
                seen.add(output.dtype)

        with (
            nn.modules.module.register_module_forward_hook(note),
            ads.load(exported, "torch", precision=asked) as model,
        ):
            model.predict(frame)
            assert (model.in_use.precision, seen) == (name, {dtype})


def test_torch_keeps_the_grid_of_a_detector_in_fp32():
    class OneBox(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2d(3, 5, 32, bias=False)
            nn.init.zeros_(self.layer.weight)
            self.register_buffer("grid", torch.tensor([1001.0, 1003.0, 1005.0, 1007.0, 0.5]))

        def forward(self, pixels):
            return self.layer(pixels).reshape(1, 1, 5) + self.grid

    network = OneBox()
    round_weights_to_bf16(network)
    card = Card(
        {"boxes": HeadCard("boxes", labels_of(1)).with_settings(Detector(decoder="boxes"))}, Input(Size(32, 32)), None
    )
    outputs = Eager(network, card.input, heads_of(card), 1, in_bf16=True).run(np.zeros((1, 32, 32, 3), np.uint8))
    assert outputs["boxes"].tolist() == [[[1001, 1003, 1005, 1007]]]


def test_openvino_computes_in_bf16_where_the_processor_has_it_and_else_refuses(exported):
    if openvino.has_bf16("CPU"):
        with ads.load(exported, "openvino", precision="bf16") as model:
            assert model.in_use.precision == "bf16"
    else:
        with pytest.raises(ads.UnavailableError, match="no bf16 instructions"):
            ads.load(exported, "openvino", precision="bf16")


def test_openvino_is_asked_for_bf16_and_read_back(exported, monkeypatch):
    asked = []
    configuration = openvino.configuration

    def in_fp32_all_the_same(device, precision, threads):
        asked.append(configuration(device, precision, threads)["INFERENCE_PRECISION_HINT"])
        return configuration(device, "fp32", threads)

    monkeypatch.setattr(openvino, "has_bf16", lambda device: True)
    monkeypatch.setattr(openvino, "configuration", in_fp32_all_the_same)
    with pytest.raises(ads.UnavailableError, match="in fp32 on this CPU, not in bf16"):
        ads.load(exported, "openvino", precision="bf16")
    assert asked == ["bf16"]


def test_the_self_test_allows_for_bf16_only_when_it_was_asked_for(own_export, rounded):
    path = own_export / "fp32.onnx"
    file = ModelFile.read(path)
    stricter = {name: {**answer, "min_agreement": 1.01} for name, answer in file.self_test.heads.items()}
    path.write_bytes(file.sealed(replace(file.self_test, heads=stricter)).content)
    ads.load(path, "rounded", precision="bf16").close()
    with pytest.raises(ads.SelfTestError):
        ads.load(path, "rounded")


def test_a_broken_file_is_refused_in_bf16(own_export, rounded):
    edit_file(own_export / "fp32.onnx", swap_channels)
    with pytest.raises(ads.SelfTestError, match="bf16"):
        ads.load(own_export, "rounded", precision="bf16")


def test_an_int8_file_keeps_its_own_limits():
    assert effective_precision("fp32", "bf16") is effective_precision("fp16", "bf16") is BF16
    assert effective_precision("int8", "bf16") is INT8


def test_bench_judges_bf16_by_its_own_limits(exported, scenes, rounded):
    report = ads.bench_model(exported, data=scenes, runtime="rounded", precision="bf16")
    (result,) = report.results
    assert result.in_use.precision == "bf16" and result.parity.agreement < 1
    assert report.passed, report.reasons()


def test_a_runtime_that_cannot_choose_is_refused_by_name(exported):
    assert "no option 'precision'" in refusal("bench", exported, "--runtime", "onnxruntime", "--precision", "bf16")


def test_bench_and_doctor_recommend_bf16_and_do_not_choose_it(exported, with_bf16, monkeypatch):
    report = ads.bench_model(exported, frames=2, runtime="openvino")
    assert report.results[0].in_use.precision == "fp32"
    assert bf16_advice("openvino") in report.notes
    monkeypatch.setattr(diagnosis, "examine", lambda name: diagnosis.Finding("ready"))
    assert "openvino:precision=bf16" in " ".join(ads_command("doctor").output.split())


def test_bf16_is_not_recommended_where_it_gains_nothing(with_bf16, monkeypatch):
    assert bf16_advice("onnxruntime") is None
    monkeypatch.setattr(processor, "features", lambda: ["avx2", "avx512f", "avx512_vnni"])
    assert bf16_advice("openvino") is None
