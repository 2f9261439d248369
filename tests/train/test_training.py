import csv
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch

from ads import CheckFailedError
from ads.datasets.sources import open_dataset
from ads.heads.mask.accuracy import MaskAccuracy
from ads.models import checkpoint, registry
from ads.spec.frame import Size
from ads.train import loop
from ads.train import masks as objective
from ads.train.augment import augment
from ads.train.batches import Crops, MaskViews, batches
from ads.train.losses import class_weights, cross_entropy, dice
from ads.train.recipe import Recipe
from ads.train.schedule import RunLength, Validations, rate_factor
from ads.train.start import Start
from tests.helpers import normalised
from tests.small import TINY_SEGNET


def train(data, folder, model=TINY_SEGNET, **recipe):
    seen = []
    recipe = Recipe(**{"epochs": 1, "crop": Size(32, 32), "batch_size": 8} | recipe)
    start = Start(registry.describe(model), pretrained=False)
    loop.train(start, open_dataset(data), loop.Output(folder, "overwrite"), recipe, on_validation=seen.append)
    return checkpoint.load(folder / "model.safetensors"), seen


def test_training_learns_and_records_the_frames_size_not_the_crops(trained):
    card = checkpoint.read_card(trained)
    assert card.training.val_miou > 0.25
    assert card.training.dataset == "scenes"
    assert card.training.command == "ads train --model segnet-tiny --data scenes --epochs 20 --crop 64x64"
    assert card.training.credits == ()
    assert card.input.size == Size(96, 64)


def test_the_seed_decides_the_weights(scenes, tmp_path):
    first, again, other = (train(scenes, tmp_path, seed=seed)[0].network.classifier.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_the_best_checkpoint_is_kept_not_the_last(scenes, tmp_path, monkeypatch):
    scores = iter([0.1, 0.5, 0.3, 0.2])
    monkeypatch.setattr("ads.train.run.validate", lambda *arguments: MaskAccuracy(miou=next(scores), pixel_accuracy=0))
    kept, seen = train(scenes, tmp_path)
    assert [state.kept for state in seen] == [True, True, False, False]
    assert kept.card.training.val_miou == 0.5
    assert kept.network.encoder[0][1].num_batches_tracked == 2


def test_without_val_the_last_is_kept_and_test_is_never_read(own_scenes, tmp_path):
    for folder in ("val", "valannot", "testannot"):
        shutil.rmtree(own_scenes / folder)
    kept, _ = train(own_scenes, tmp_path)
    assert (kept.card.training.steps, kept.card.training.val_miou) == (4, None)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_good_weights(scenes, tmp_path, monkeypatch):
    factors = iter([1, 1, float("nan")])
    monkeypatch.setattr(objective, "cross_entropy", lambda *arguments: cross_entropy(*arguments) * next(factors))
    with pytest.raises(CheckFailedError, match="nan at step 3"):
        train(scenes, tmp_path)
    assert checkpoint.load(tmp_path / "model.safetensors").network.classifier.weight.isfinite().all()


@pytest.mark.parametrize("seed", range(8))
def test_augmentation_keeps_mask_and_frame_together(seed):
    mask = np.zeros((64, 96), np.uint8)
    mask[10:50, 20:45] = 7
    frame = np.repeat(np.uint8(40 + 20 * mask)[..., None], 3, axis=2)
    frame, mask = augment(frame, mask, Size(96, 64), Size(80, 64), np.random.default_rng(seed))
    assert frame.shape == (64, 80, 3) and set(np.unique(mask)) <= {0, 7, 255}
    grey, labelled = frame[..., 1][mask != 255].astype(int), mask[mask != 255]
    assert np.mean((grey > (grey.min() + grey.max()) / 2) == (labelled == 7)) > 0.98


def test_a_small_dataset_is_decoded_once_and_a_large_one_is_not_kept(scenes, monkeypatch):
    frames = open_dataset(scenes).split("train")
    read = Mock(wraps=frames.read)
    monkeypatch.setattr(type(frames), "read", read)

    def two_epochs():
        read.reset_mock()
        crops = Crops(MaskViews(frames, Size(96, 64), Size(32, 32)), seed=0)
        return np.array([crops[number][0] for number in range(2 * len(frames))])

    from_memory = two_epochs()
    assert read.call_count == len(frames)
    monkeypatch.setattr("ads.train.batches._MAX_DECODED_BYTES", 100_000)
    assert np.array_equal(two_epochs(), from_memory) and read.call_count == 2 * len(frames)


def test_the_loss_is_torchs_but_survives_a_void_batch():
    logits, weights = torch.randn(2, 3, 4, 4), class_weights(np.array([1000, 10, 0]))
    masks = torch.tensor([0, 1, 2, 255], dtype=torch.uint8).expand(2, 4, 4)
    expected = torch.nn.functional.cross_entropy(logits, masks.long(), weights, ignore_index=255)
    assert weights[0] < weights[1] < weights[2] < 11
    assert torch.allclose(cross_entropy(logits, masks, weights), expected)
    assert cross_entropy(logits, torch.full_like(masks, 255), weights) == 0


def test_dice_on_paper():
    logits = torch.tensor([[99.0, 99, 0, 99], [0, 0, 99, 0], [0, 0, 0, 0]]).view(1, 3, 1, 4)
    masks = torch.tensor([[[0, 1, 1, 255]]], dtype=torch.uint8)
    # Both labelled classes have 1 hit in 3 pixels: (2 + 1) / (3 + 1). The third is absent, and the void pixel unseen.
    assert dice(logits, masks).item() == pytest.approx(0.25)
    assert dice(logits, torch.full_like(masks, 255)) == 0


def test_without_augmentation_a_crop_is_a_window_of_the_frame():
    frame = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    crop, mask = augment(frame, frame[..., 0], Size(96, 64), Size(96, 40), np.random.default_rng(1), varied=False)
    assert any(np.array_equal(crop, frame[top : top + 40]) for top in range(25))
    assert np.array_equal(mask, crop[..., 0])


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_computes_in_it_and_keeps_fp32_weights(scenes, tmp_path, monkeypatch, precision):
    dtypes = set()

    def watched(logits, *arguments):
        dtypes.add(logits.dtype)
        return cross_entropy(logits, *arguments)

    monkeypatch.setattr(objective, "cross_entropy", watched)
    kept, seen = train(scenes, tmp_path, precision=precision, batch_size=2, accumulate=4)
    assert dtypes == {{"bf16": torch.bfloat16, "fp16": torch.float16}[precision]}
    assert kept.network.classifier.weight.dtype == torch.float32 and seen[-1].loss < seen[0].loss


def test_sgd_steps_equal_those_of_a_plain_torch_loop(own_scenes, tmp_path):
    shutil.rmtree(own_scenes / "val"), shutil.rmtree(own_scenes / "valannot")
    plain = {"schedule": "constant", "class_weights": False, "weight_decay": 0, "precision": "fp32"}
    kept, _ = train(own_scenes, tmp_path, optimizer="sgd", accumulate=2, **plain)
    torch.manual_seed(0)
    network = registry.build(kept.card.network, 11)
    before, optimizer = network.classifier.weight.clone(), torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
    stream = batches(Crops(MaskViews(open_dataset(own_scenes).split("train"), Size(96, 64), Size(32, 32)), seed=0), 8)
    for _ in range(2):
        for frames_bgr, masks in (next(stream), next(stream)):
            logits = network(normalised(frames_bgr.numpy(), kept.card))
            (torch.nn.functional.cross_entropy(logits, masks.long(), ignore_index=255) / 2).backward()
        optimizer.step()
        optimizer.zero_grad()
    after = network.classifier.weight
    assert (kept.network.classifier.weight - after).norm() < 0.03 * (after - before).norm()


def test_an_auxiliary_head_trains_the_backbone_and_is_not_saved(scenes, tmp_path):
    with_head, without = (train(scenes, tmp_path, "lite", aux_weight=weight) for weight in (1, 0))
    assert with_head[1][0].loss > without[1][0].loss + 1  # An untrained head adds about ln(11).
    assert with_head[0].network.state_dict().keys() == without[0].network.state_dict().keys()
    assert not torch.equal(*(run[0].network.backbone.body.conv_stem.weight for run in (with_head, without)))


def test_the_log_has_each_score_and_a_plot(trained):
    with trained.with_name("log.csv").open() as file:
        rows = list(csv.DictReader(file))
    saved = [row for row in rows if row["saved"] == "1"]
    assert float(saved[-1]["val_miou"]) == pytest.approx(checkpoint.read_card(trained).training.val_miou, abs=1e-6)
    assert (rows[-1]["step"], rows[-1]["epoch"]) == ("160", "20") and rows[-1]["val_iou_road"]
    assert cv2.imread(str(trained.with_name("curves.png"))).std() > 10
    assert not trained.with_name("resume.pt").exists()


def test_the_rate_warms_up_then_decays():
    assert rate_factor(0) < rate_factor(0.02) < rate_factor(0.04) > rate_factor(0.5) > rate_factor(1) == 0


def test_slow_validation_leaves_most_of_a_time_budget_to_training(monkeypatch):
    now, steps, spent = [0.0], 0, 0.0
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    validations = Validations(budget := RunLength(seconds=1500, started=0))
    while spent < 1:
        now[0], steps = now[0] + 1, steps + 1
        if validations.due(spent := budget.spent(steps)):
            now[0] += 180
            validations.done(spent, 180)
    assert steps > 800 and now[0] <= 1500


def test_weights_that_are_not_finite_are_never_saved(scenes, tmp_path, monkeypatch):
    def with_nan_gradients(logits, *arguments):
        logits.register_hook(lambda gradient: gradient * float("nan"))
        return cross_entropy(logits, *arguments)

    monkeypatch.setattr(objective, "cross_entropy", with_nan_gradients)
    with pytest.raises(CheckFailedError, match=r"not finite after step 1\. Lower"):
        train(scenes, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_a_time_budget_leaves_room_for_the_last_validation(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 145.0)
    assert RunLength(seconds=100, reserved_s=10, started=100).spent(0) == 0.5


def test_a_slow_first_step_is_not_taken_from_the_time_budget(scenes, tmp_path, monkeypatch):
    now = [0.0]
    factors = []

    def step(stepper, batches, factor):
        now[0] += 1 if factors else 50
        factors.append(factor)
        return 1.0

    monkeypatch.setattr("ads.train.loop.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr("ads.train.schedule.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr("ads.train.stepper.Stepper.step", step)
    monkeypatch.setattr("ads.train.run.validate", lambda *arguments: None)
    train(scenes, tmp_path, epochs=None, minutes=1)
    assert len(factors) == 61 and factors[1] < factors[2] < factors[3]
