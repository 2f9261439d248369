"""The contract of the zoo, for detectors."""

import json

import pytest
import torch

from ads.artifact.folder import CHECKPOINT_NAME
from ads.heads.boxes.settings import box_card
from ads.models import checkpoint, registry, yolo
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.labels import Labels
from ads.train.start import Start
from tests.helpers import ads_command, multiply_adds
from tests.small import SMALL_BACKBONE

pytestmark = pytest.mark.slow


@pytest.fixture
def narrow_yolov3(monkeypatch):
    """YOLOv3's pyramid at an eighth of its width."""
    whole = yolo.Yolo
    monkeypatch.setattr(yolo, "Yolo", lambda *parts: whole(*parts[:-1], [width // 8 for width in parts[-1]]))


def test_yolo_lite_on_a_small_backbone(shapes, tmp_path):
    check_contract(shapes, tmp_path, ("--model", "yolo-lite", "--backbone", SMALL_BACKBONE), epochs=20, min_ap50=0.7)


@pytest.mark.long
def test_a_narrow_yolov3_on_a_small_backbone(narrow_yolov3, shapes, tmp_path):
    model = ("--model", "yolov3", "--backbone", SMALL_BACKBONE, "--lr", 3e-3)
    check_contract(shapes, tmp_path, model, epochs=20, min_ap50=0.7)


@pytest.mark.long
@pytest.mark.parametrize(("name", "epochs", "min_ap50"), [("yolo-lite", 30, 0.7), ("yolov3", 20, 0.5)])
def test_each_detector_as_users_get_it(shapes, tmp_path, name, epochs, min_ap50):
    check_contract(shapes, tmp_path, ("--model", name), epochs, min_ap50)


def check_contract(shapes, tmp_path, model, epochs, min_ap50):
    """It learns, exports at an odd size, quantises and is pruned."""
    options = ("--no-pretrained", "--size", "128x96", "--epochs", epochs)
    ads_command("train", *model, "--data", shapes, *options, "-o", tmp_path)
    assert "val_ap50" in (tmp_path / "log.csv").read_text()
    int8 = ("--int8", "--calibration-frames", 8, "--max-ap-drop", 12)
    assert (
        "Change in AP"
        in ads_command("export", tmp_path, "--data", shapes, "--size", "125x93", *int8, "-o", tmp_path).output
    )
    (tmp_path / "gate.toml").write_text("max_ap_drop_points = 15\n[int8]\nmin_agreement = 0.5")
    bench = (
        "--data",
        shapes,
        "--score-threshold",
        0.05,
        "--gate",
        tmp_path / "gate.toml",
        "--json",
        tmp_path / "r.json",
    )
    ads_command("bench", tmp_path, "--runtime", "onnxruntime", "--runtime", "openvino", *bench)
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    assert len(results) == 4 and all(result["accuracy"]["ap50"] > min_ap50 for result in results)
    whole = multiply_adds(tmp_path / CHECKPOINT_NAME)
    whole_ap = checkpoint.read_card(tmp_path / CHECKPOINT_NAME).training.val_ap
    pruning = "--init", tmp_path, "--prune", 0.3, "--size", "128x96", "--epochs", epochs // 4
    ads_command("train", *pruning, "--data", shapes, "-o", tmp_path, "--overwrite")
    assert multiply_adds(tmp_path / CHECKPOINT_NAME) <= 0.7 * whole
    assert checkpoint.read_card(tmp_path / CHECKPOINT_NAME).training.val_ap > 0.75 * whole_ap
    for path in tmp_path.iterdir():
        path.unlink()


def test_new_classes_keep_the_boxes_and_the_classes_of_the_same_name(tmp_path):
    old, new = (Labels(names, ((0, 0, 0),) * len(names)) for names in (("bus", "car", "bike"), ("tram", "car")))
    description, pixels = registry.describe("yolo-lite"), torch.randn(1, 3, 32, 32)
    source = registry.build(description, 3).eval()
    checkpoint.save(tmp_path / "old", source, Card({"boxes": box_card(old, ())}, Input(Size(32, 32)), description))
    before, after = source(pixels)[0], Start(description, checkpoint=tmp_path / "old").build(new).eval()(pixels)[0]
    assert torch.allclose(after[:, [0, 1, 2, 3, 4, 6]], before[:, [0, 1, 2, 3, 4, 6]], atol=1e-5)
    assert not torch.allclose(after[:, 5], before[:, 5], atol=1e-3)
