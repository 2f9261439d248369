"""What a model takes comes from the user, its decoder or its metadata, and is tried against labels."""

import json

import cv2
import numpy as np
import onnx
import pytest
import timm
import torch
from torch import nn

import ads
from ads.datasets.known import COCO_91
from ads.export.sources import metadata
from ads.spec.frame import IMAGENET_MEAN
from tests.export.sources.graphs import arguments_for, floats, offered_options, results_of, write_onnx
from tests.helpers import UNIT_RGB, ads_command, refusal

CLASSES = ["other", "red"]
REDNESS = "(float[1, 3, 32, 48] x) => (float[1, 1, 32, 48] y) { y = Conv(x, weights, bias) }"
FRAME_BGR = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)


def redness(tmp_path, bar=0.7):
    """The second class is where the first channel is above the bar."""
    return write_onnx(tmp_path / "theirs.onnx", REDNESS, weights=floats([1, 0, 0], 1, 3, 1, 1), bias=floats([-bar]))


def assert_red_is_above(folder, level):
    for result in results_of(folder, FRAME_BGR):
        np.testing.assert_array_equal(result.mask, FRAME_BGR[..., 2] > level)


def test_with_nothing_stated_it_stops_and_offers_the_usual_sets(tmp_path):
    arguments = arguments_for(redness(tmp_path), CLASSES)
    message = refusal(*arguments)
    assert all(name in message for name in ("imagenet", "unit", "symmetric", "raw", "caffe"))
    assert "which channels" in refusal(*arguments, "--mean", 0, "--std", 1)
    assert "which std" in refusal(*arguments, "--mean", 0, "--channels", "rgb")
    assert not (tmp_path / "out").exists()
    ads_command(*arguments, *offered_options(message))
    assert_red_is_above(tmp_path / "out", 255 * (0.7 * 0.229 + 0.485))


def test_a_large_std_is_taken_and_a_large_mean_gets_values_that_work(tmp_path):
    arguments = arguments_for(redness(tmp_path, bar=0.006), CLASSES, "--channels", "rgb")
    assert "divide it by 255" in ads_command(*arguments, "--mean", 0.41, "--std", 50).output
    assert_red_is_above(tmp_path / "out", 255 * (0.006 * 50 + 0.41))
    _, _, mean, _, _, _, std = refusal(*arguments, "--mean", 100, "--std", 250).rstrip(".").split()[-7:]
    ads_command(*arguments, "--mean", mean, "--std", std)
    assert_red_is_above(tmp_path / "out", 0.006 * 250 + 100)


def test_labelled_frames_show_a_wrong_input_and_the_right_one(tmp_path):
    for part, image in (("images", FRAME_BGR), ("masks", (FRAME_BGR[..., 2] > 0.7 * 255).astype(np.uint8))):
        (tmp_path / "data" / part).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "data" / part / "0.png"), image)
    arguments = arguments_for(redness(tmp_path), CLASSES, "--data", tmp_path / "data")
    wrong = ("--normalisation", "imagenet", "--channels", "bgr")
    message = refusal(*arguments, *wrong, code=1)
    assert offered_options(message) == ["--channels", "rgb", "--normalisation", "unit"]
    assert not (tmp_path / "out").exists()
    assert "without the check" in ads_command(*arguments, *wrong, "--waive", "normalisation").output

    output = ads_command(*arguments, *offered_options(message)).output
    assert "mIoU on those frames: 1.000" in output and f"Look at {tmp_path / 'out/preview.png'}" in output
    assert cv2.imread(str(tmp_path / "out/preview.png")).std() > 10
    ads_command(*arguments_for(redness(tmp_path), CLASSES, *UNIT_RGB))
    assert not (tmp_path / "out/preview.png").exists()


def test_hugging_faces_files_beside_an_onnx_file_describe_it(tmp_path):
    preprocessor = {"do_normalize": True, "do_rescale": False, "image_mean": [100, 0, 0], "image_std": 25.5, "size": 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "red", "0": "other"}}))
    output = ads_command("export", redness(tmp_path), "-o", tmp_path / "out").output
    assert "from the model's preprocessor_config.json" in output
    assert_red_is_above(tmp_path / "out", 100 + 0.7 * 25.5)
    assert ads.model_info(tmp_path / "out")[0].card.labels.names == tuple(CLASSES)


def test_names_for_the_ids_that_coco_never_labels_are_left_out(tmp_path):
    names = ["hat" if name.startswith("N/A") else name for name in COCO_91.labels.names]
    proto = onnx.ModelProto()
    onnx.helper.set_model_props(proto, {"names": repr(names)})
    assert metadata.of_onnx(proto, tmp_path / "theirs.onnx").names == COCO_91.labels.names


def test_a_folder_of_hugging_faces_is_told_the_way_in(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "model.py:build" in refusal("export", tmp_path, "-o", tmp_path / "out")


def test_a_preprocessor_that_leaves_a_key_to_its_class_says_nothing_of_it(tmp_path):
    preprocessor = {"image_processor_type": "MobileViTImageProcessor", "image_mean": 0.5, "image_std": 0.5}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    assert "which mean or std or channels" in refusal(*arguments_for(redness(tmp_path), CLASSES))


class OnBackbone(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale
        self.backbone = timm.create_model("mobilenetv3_small_050", features_only=True, out_indices=[0])

    def forward(self, pixels):
        return self.backbone(pixels * self.scale)[0]


@pytest.mark.parametrize(("scale", "mean"), [(1, IMAGENET_MEAN), (1 / 255, None)])
def test_a_timm_backbone_counts_only_if_the_pixels_reach_it_unchanged(scale, mean):
    with torch.random.fork_rng():
        assert metadata.of_module(OnBackbone(scale).eval()).backbone_input.mean == mean
