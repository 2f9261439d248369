import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import ads
from ads.artifact.folder import CHECKPOINT_NAME
from ads.datasets.sources import open_dataset
from ads.measure.distillation import TEMPERATURE, distillation_loss
from ads.models import checkpoint
from ads.spec.frame import Size
from ads.train.augment import paste
from ads.train.batches import Crops, MaskViews
from tests.helpers import ads_command, refusal
from tests.small import TINY_SEGNET


def command(scenes, folder, *more):
    return ("train", "--model", TINY_SEGNET, "--data", scenes, "--epochs", 1, "--crop", "32x32", "-o", folder, *more)


def test_the_loss_is_torchs_divergence_weighted_by_the_teachers_class():
    logits, teacher = torch.randn(2, 2, 3, 4, 4)
    weights = torch.tensor([1.0, 2.0, 5.0])
    counted = torch.rand(2, 4, 4) < 0.7
    shares = [torch.distributions.Categorical(logits=each.movedim(1, 3) / TEMPERATURE) for each in (teacher, logits)]
    divergence = torch.distributions.kl_divergence(*shares)[counted]
    expected = TEMPERATURE**2 * np.average(divergence, weights=weights[teacher.argmax(1)][counted])
    assert distillation_loss(logits, teacher, weights, counted).item() == pytest.approx(expected, rel=1e-4)
    assert distillation_loss(teacher, teacher, weights, counted) == 0
    assert distillation_loss(logits, teacher, weights, torch.zeros_like(counted)) == 0


@pytest.mark.parametrize("seed", range(6))
def test_pasting_keeps_mask_and_frame_together(seed):
    masks = np.zeros((32, 48), np.uint8), np.tile(np.arange(1, 49, dtype=np.uint8), (32, 1))
    view, other = ((np.dstack([mask] * 3), mask) for mask in masks)
    frame_bgr, mask = paste(view, other, np.random.default_rng(seed))
    assert np.array_equal(frame_bgr[..., 1], mask) and 0.1 < np.mean(mask > 0) < 0.9
    assert not view[0].any() and not view[1].any()


def test_the_share_of_the_crops_that_was_asked_for_is_mixed(scenes):
    views = MaskViews(open_dataset(scenes).split("train"), Size(96, 64), Size(64, 64))
    plain, mixed = Crops(views, seed=0), Crops(replace(views, mixed_share=0.5), seed=0)
    changed = [not np.array_equal(plain[number][0], mixed[number][0]) for number in range(100)]
    assert 0.3 < np.mean(changed) < 0.65


def test_the_student_follows_its_teacher_and_records_it(trained, scenes, tmp_path):
    """This teacher is sure that everything is a fence, which the labels never teach."""
    teacher = checkpoint.load(trained)
    fence = teacher.card.labels.names.index("fence")
    teacher.network.classifier.bias.data[fence] = 100
    card = replace(teacher.card, training=replace(teacher.card.training, credits=("Their roads",)))
    checkpoint.save(tmp_path / "teacher" / CHECKPOINT_NAME, teacher.network, card)
    shutil.copytree(scenes, tmp_path / "scenes", ignore=shutil.ignore_patterns("val*"))
    ads_command(*command(tmp_path / "scenes", tmp_path / "student", "--teacher", tmp_path / "teacher", "--lr", 0.03))
    student = checkpoint.load(tmp_path / "student" / CHECKPOINT_NAME)
    assert (student.network(torch.randn(1, 3, 32, 32)).argmax(1) == fence).float().mean() > 0.9
    assert (student.card.training.teacher, student.card.training.credits) == (TINY_SEGNET, ("Their roads",))
    assert "--teacher teacher " in student.card.training.command


def test_a_run_resumes_with_the_same_teacher_only(trained, scenes, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("ads.train.run.validate", interrupt)
        ads_command(*command(scenes, tmp_path, "--teacher", trained), code=130)
    assert "had a teacher with the hash" in refusal(*command(scenes, tmp_path, "--resume", "--mix", 0.75))
    ads_command(*command(scenes, tmp_path, "--teacher", trained, "--resume"))


def test_a_teacher_that_cannot_serve_is_refused(trained, scenes, tmp_path):
    (tmp_path / "classes.txt").write_text("3 road\n" + "".join(f"{id} other\n" for id in range(11) if id != 3))
    other_classes = ("--teacher", trained, "--labels", tmp_path / "classes.txt")
    assert "the data has road, other" in refusal(*command(scenes, tmp_path, *other_classes))
    assert "There is no file" in refusal(*command(scenes, tmp_path, "--teacher", tmp_path))
    shutil.copy(trained, tmp_path)
    assert "replace its teacher" in refusal(*command(scenes, tmp_path, "--teacher", tmp_path, "--overwrite"))
    with pytest.raises(ads.InputError, match="from 0 to 1"):
        ads.train_model(scenes, tmp_path / "run", model=TINY_SEGNET, mix=2)
