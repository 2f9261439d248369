"""What ASPP gains BiSeNet, at equal steps. It trains nine networks, so it runs only with `ADS_TRAIN=1`."""

import os
import time
from dataclasses import replace

import pytest
import torch

from ads.datasets.sources import open_dataset
from ads.models import checkpoint, registry
from ads.spec.frame import Size
from ads.train import loop
from ads.train.recipe import Recipe
from ads.train.start import Start
from benchmarks.subjects import accuracy_of, camvid_root, in_pytorch


@pytest.mark.skipif(not {"ADS_TRAIN", "CAMVID"} <= os.environ.keys(), reason="needs ADS_TRAIN=1 and CAMVID")
@pytest.mark.parametrize("name", ["bisenet", "bisenet-aspp1", "bisenet-aspp2"])
@pytest.mark.parametrize("seed", range(3))
def test_aspp(record, tmp_path, name, seed):
    dataset = open_dataset(camvid_root())
    began_s = time.process_time()
    without_val = replace(dataset, splits={"train": dataset.splits["train"]})  # So that the last step is the one kept.
    recipe = Recipe(epochs=3, crop=Size(256, 256), seed=seed)
    card = loop.train(Start(registry.describe(name)), without_val, loop.Output(tmp_path), recipe)
    cpu_minutes = (time.process_time() - began_s) / 60
    trained = checkpoint.load(checkpoint.locate(tmp_path))
    score = accuracy_of(in_pytorch(trained, torch.get_num_threads(), torch.channels_last), dataset.split("test"))
    steps = f"{card.training.steps} steps in {cpu_minutes:.1f} CPU minutes"
    record(f"mIoU {score.miou:.4f}, pixel accuracy {score.pixel_accuracy:.4f}, {steps}")
    assert score.miou > 0.4
