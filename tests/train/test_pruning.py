import pytest
import torch

from ads.artifact.folder import CHECKPOINT_NAME
from ads.datasets.sources import open_dataset
from ads.models import checkpoint, registry
from ads.spec.frame import Input, Size
from tests.helpers import ads_command, mask_model_card, multiply_adds, refusal


@pytest.fixture(scope="module")
def pruned(trained, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pruned")
    ads_command(
        "train", "--init", trained, "--prune", 0.1, "--data", scenes, "--epochs", 6, "--crop", "64x64", "-o", folder
    )
    return folder / CHECKPOINT_NAME


def test_a_pruned_network_does_less_work_keeps_its_accuracy_and_exports(trained, pruned, scenes, tmp_path):
    assert 0.8 < multiply_adds(pruned) / multiply_adds(trained) <= 0.9
    before, after = (checkpoint.read_card(each).training.val_miou for each in (trained, pruned))
    assert after > before - 0.05
    assert "pruned segnet-tiny" in ads_command("export", pruned, "--data", scenes, "-o", tmp_path).output


def test_a_pruned_checkpoint_is_a_start_like_any_other(pruned, scenes, tmp_path):
    ads_command("train", "--init", pruned, "--data", scenes, "--epochs", 1, "--lr", 1e-9, "-o", tmp_path)
    ours, theirs = (checkpoint.load(each).network.parameters() for each in (tmp_path / CHECKPOINT_NAME, pruned))
    assert all(torch.allclose(our, their, atol=1e-6) for our, their in zip(ours, theirs, strict=True))


def test_a_backbone_that_could_not_be_loaded_again_is_refused_before_training(scenes, tmp_path):
    description, dataset = registry.describe("bisenet", "convnext_atto"), open_dataset(scenes)
    card = mask_model_card(dataset.labels, Input(Size(96, 64), stride=8), description)
    checkpoint.save(tmp_path / "start", registry.build(description, len(card.labels)), card)
    options = "--prune", 0.8, "--data", scenes, "--crop", "64x64", "--epochs", 1, "-o", tmp_path / "run"
    assert "cannot be pruned" in refusal("train", "--init", tmp_path / "start", *options)


def test_pruning_needs_a_trained_network_and_a_share_that_it_can_lose(trained, scenes, tmp_path):
    common = "--data", scenes, "--crop", "32x32", "-o", tmp_path
    assert "--init" in refusal("train", "--model", "segnet-slim", "--prune", 0.5, *common)
    assert "can lose at most" in refusal("train", "--init", trained, "--prune", 0.95, *common)
    assert not list(tmp_path.iterdir())
