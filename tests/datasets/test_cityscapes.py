"""Cityscapes may not be copied, so its own scripts label a generated tree, and then score our masks."""

import json
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as evaluator
from cityscapesscripts.helpers.labels import labels as official
from cityscapesscripts.preparation.json2labelImg import json2labelImg

from ads import InputError
from ads.artifact.folder import CHECKPOINT_NAME
from ads.datasets.label_choice import LabelChoice
from ads.datasets.sources import open_dataset, open_frames
from ads.models import checkpoint
from tests.helpers import ads_command, refusal

KINDS = ("labelIds.png", "labelTrainIds.png", "polygons.json")


def write_frame(root, split, city, number, names, rng):
    objects = [
        {"label": str(name), "polygon": (rng.integers(80, size=2) + rng.integers(-35, 35, (5, 2))).tolist()}
        for name in names
    ]
    objects.append({"label": "sky", "deleted": 1, "polygon": [[0, 0], [90, 0], [90, 60]]})
    stem = f"{city}_{number:06d}_000019"
    labels, frames = root / "gtFine" / split / city, root / "leftImg8bit" / split / city
    labels.mkdir(parents=True, exist_ok=True), frames.mkdir(parents=True, exist_ok=True)
    ids, train_ids, polygons = (str(labels / f"{stem}_gtFine_{kind}") for kind in KINDS)
    Path(polygons).write_text(json.dumps({"imgWidth": 96, "imgHeight": 64, "objects": objects}))
    json2labelImg(polygons, ids, "ids")
    json2labelImg(polygons, train_ids, "trainIds")
    json2labelImg(polygons, colours := str(labels / f"{stem}_gtFine_color.png"), "color")
    noise = rng.integers(16, size=(64, 96, 3), dtype=np.uint8)
    cv2.imwrite(str(frames / f"{stem}_leftImg8bit.png"), cv2.add(cv2.imread(colours), noise))


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("cityscapes"), np.random.default_rng(0)
    names = [*(label.name for label in official), "cargroup", "persongroup"]
    for split, city, count in (("train", "aachen", 25), ("val", "lindau", 3), ("val", "munster", 3)):
        for number in range(count):
            write_frame(root, split, city, number, rng.permutation(names), rng)
    write_frame(root, "test", "berlin", 0, ["ego vehicle", "out of roi"], rng)
    return root


def only(kind, tree, folder):
    """A copy, in the folders that the two archives unpack into."""
    others = shutil.ignore_patterns(*(f"*{each}" for each in KINDS if each != kind))
    for part in ("gtFine", "leftImg8bit"):
        shutil.copytree(tree / part, folder / f"{part}_trainvaltest" / part, ignore=others)
    return folder


def stored(tree, kind):
    return [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted(tree.glob(f"gtFine/val/*/*{kind}"))]


def test_the_classes_are_the_official_ones(tree):
    for name, wanted in (
        ("cityscapes", lambda each: not each.ignoreInEval),
        ("cityscapes-34", lambda each: each.id >= 0),
    ):
        labels = open_dataset(tree, LabelChoice(name)).labels
        assert list(zip(labels.names, labels.colours_rgb, strict=True)) == [
            (each.name, each.color) for each in official if wanted(each)
        ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_alone_gives_the_same_masks(tree, tmp_path, kind):
    root = only(kind, tree, tmp_path)
    assert np.array_equal([sample.truth for sample in open_frames(root, "val")], stored(tree, "labelTrainIds.png"))
    whole = open_frames(root, "val", choice=LabelChoice("cityscapes-34"))
    if kind == "labelTrainIds.png":
        with pytest.raises(InputError, match="needs all ids"):
            whole[0]
    else:
        assert np.array_equal([sample.truth for sample in whole], stored(tree, "labelIds.png"))


def test_all_ids_in_a_file_of_training_ids_are_refused(tree, tmp_path):
    path = min(only("labelIds.png", tree, tmp_path).glob("*/gtFine/val/*/*labelIds.png"))
    path.rename(str(path).replace("labelIds", "labelTrainIds"))
    with pytest.raises(InputError, match=r"labelTrainIds\.png holds illegal ids"):
        open_frames(tmp_path, "val")[0]


def test_the_test_split_has_no_labels_and_one_archive_is_not_enough(tree, tmp_path):
    assert open_frames(tree, "test").labelling is None
    (tmp_path / "gtFine").mkdir()
    assert "Unpack leftImg8bit" in refusal("data", tmp_path)


@pytest.mark.slow
def test_the_official_evaluator_accepts_our_masks_and_gives_our_scores(tree, tmp_path, monkeypatch):
    out, masks, report = tmp_path / "out", tmp_path / "masks", tmp_path / "report.json"
    ads_command("train", "--model", "segnet-slim", "--data", tree, "--epochs", 8, "-o", tmp_path / "run")
    ads_command("export", tmp_path / "run", "--data", tree, "--min-agreement", 0.99, "-o", out)
    (out / "reference.safetensors").unlink()
    ads_command("bench", out, "--data", tree, "--runtime", "onnxruntime", "--waive", "reference", "--json", report)
    ads_command("predict", out, tree / "leftImg8bit/val", "--masks", "--labels", "cityscapes", "-o", masks)

    settings = {"predictionPath": str(masks), "evalInstLevelScore": False, "JSONOutput": False, "quiet": True}
    for name, value in settings.items():
        monkeypatch.setattr(evaluator.args, name, value)
    truths = [str(path) for path in tree.glob("gtFine/val/*/*labelIds.png")]
    predictions = [evaluator.getPrediction(evaluator.args, truth) for truth in truths]
    theirs = evaluator.evaluateImgLists(predictions, truths, evaluator.args)
    ours = json.loads(report.read_text())["results"][0]["accuracy"]
    assert ours["miou"] == pytest.approx(theirs["averageScoreClasses"], abs=1e-12) and ours["miou"] > 0.05
    assert ours["class_iou"] == pytest.approx({name: theirs["classScores"][name] for name in ours["class_iou"]})


def test_the_documented_hackathon_recipe_runs(tree, tmp_path):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text().replace("\\\n", "")
    command = next(line for line in page.splitlines() if line.startswith("ads train --model segnet-224"))
    options = shlex.split(command.replace("$CITYSCAPES", str(tree)))[1:]
    ads_command(*options, "--epochs", 1, "--crop", "32x32", "-o", tmp_path)
    card = checkpoint.read_card(tmp_path / CHECKPOINT_NAME)
    assert (len(card.labels), card.input.mean, card.input.std) == (34, (0, 0, 0), (1, 1, 1))
    # The model's classes choose the scheme, so that later commands need no --labels.
    assert open_frames(tree, choice=LabelChoice(model=card.labels)).labelling.labels == card.labels
