"""Runs in the environment of `make test-ipex`, with the real IPEX on torch 2.8."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ads.datasets.class_map import ClassMap
from ads.datasets.sources import open_dataset
from ads.datasets.synthetic import write_dataset
from ads.heads.registry import heads_of
from ads.measure.evaluate import score
from ads.measure.workload import Part, Workload
from ads.models import checkpoint, registry
from ads.runtimes.pytorch.eager import Eager
from ads.serve.model import Model
from ads.spec.frame import Size
from ads.testing import RuntimeConformance
from ads.train import loop
from ads.train.recipe import Recipe
from ads.train.start import Start

MAIN_ADS = Path(__file__).parents[2] / ".venv/bin/ads"


class TestIpex(RuntimeConformance):
    runtime = "ipex"

    def test_it_runs_ipexs_fused_kernels(self, model):
        with torch.profiler.profile() as profile:
            model.predict(np.zeros((9, 9, 3), np.uint8))
        operators = {event.name for event in profile.events()}
        assert any("ipex" in name and "relu" in name for name in operators), operators
        assert "aten::batch_norm" not in operators


class TestTorchOnItsOldestRelease(RuntimeConformance):
    runtime = "torch"


def test_bench_in_the_main_environment_has_ipex_in_its_table(tmp_path):
    model, report = Path(os.environ["ADS_CONFORMANCE_SAMPLES"]) / "second", tmp_path / "report.json"
    options = ["--runtime", "torch", "--python", f"ipex={sys.prefix}", "--frames", "4", "--json", report]
    done = subprocess.run([MAIN_ADS, "bench", model, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    plain, ipex = json.loads(report.read_text())["results"]
    assert (ipex["runtime"], ipex["in_use"]["version"][:4]) == ("ipex", "2.8.")
    assert plain["in_use"]["version"] != ipex["in_use"]["version"]


@pytest.mark.parametrize(("model", "optimizer"), [("segnet-slim", "sgd"), ("lite", "adamw")])
def test_training_through_ipex_resumes_and_saves_what_it_scored(tmp_path, monkeypatch, model, optimizer):
    write_dataset(tmp_path / "data", Size(96, 64), {"train": 32, "val": 4})
    dataset, start = open_dataset(tmp_path / "data"), Start(registry.describe(model), pretrained=False)
    recipe, seen = Recipe(epochs=8, optimizer=optimizer, ipex=True), []

    def interrupt(record):
        seen.append(record)
        if len(seen) == 3:
            raise KeyboardInterrupt

    output = loop.Output(tmp_path / "run", "resume")
    with pytest.raises(KeyboardInterrupt), torch.profiler.profile() as profile:
        loop.train(start, dataset, output, recipe, on_validation=interrupt)
    assert any("ipex" in event.name and "convolution" in event.name for event in profile.events())
    card = loop.train(start, dataset, output, recipe, on_validation=interrupt)
    assert seen[3].loss == pytest.approx(seen[2].loss, rel=1e-3) and seen[-1].loss < 0.8 * seen[0].loss
    network = checkpoint.load(output.folder / "model.safetensors").network
    heads = heads_of(card)
    plain = Model(Eager(network, card.input, heads, 2), heads, "torch")
    class_maps = {"mask": ClassMap.same(card.labels)}
    workload = Workload([Part(dataset.split("val"), ("mask",))], class_maps)
    assert score(plain, workload, class_maps)["mask"].miou == pytest.approx(card.training.val_miou, abs=2e-3)
