"""Descriptions as people write them, their slips, and `ads info`."""

import json

import numpy as np
import pytest
import torch

import ads
from ads.heads.description import read_description
from tests.heads import road
from tests.helpers import ads_command, refusal

ONE_HEAD = road.MASKS[: road.MASKS.index("[heads.lanes]")]


@pytest.fixture
def export(team, tmp_path):
    def run(text, **options):
        (tmp_path / "road.toml").write_text(text)
        return ads.export_model(team / "road.onnx", tmp_path / "out", describe=tmp_path / "road.toml", **options)

    return run


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('output = "lines"', 'outptu = "lines"', r"\[heads.lanes\]: 'outptu' is no key.*Did you mean 'output'.*labels"),
        ("[input]", "[inputs]", "Did you mean 'input'"),
        ("[input]", "", r"Put \[input\] above it"),
        ('"lines"', '"lines"\nscore_threshold = 0.3', "for a mask leave out score_threshold"),
        ('"lines"', '"line"', r"\[heads.lanes\]: The model has no output 'line'.* area .* lines .* corners"),
        ("'line']", "'line', 'arrow']", r"\[heads.lanes\]:.* lines \(float32, \(1, 2, 32, 48\)\).*For 3 classes"),
        ('"background", "drivable"]', '"road"]', "'road' is no class of this head.*background, drivable, other lane"),
        ('"logits"', '"scores"', "values is 'scores'. Choose from: logits, probabilities"),
        ('"logits"', '"probabilities"', "said to be probabilities, and some are not from 0 to 1"),
        ('"chw"', '"hwc"', r"shape \(1, H, W, 3\)"),
        ("mean = [0, 0, 0]", "mean = [123, 116, 103]", "divide by 255"),
        ('"96x64"', '"96"', "is not a size"),
        ("[heads.lanes]", '[heads."../lanes"]', "cannot name a head"),
        ("[heads.lanes]", "[heads.Drivable]", "differ only in letter case"),
        ("[heads.lanes]", "[[heads.lanes]]", r"heading such as \[heads.lanes\]"),
        ("labels = ['background', 'line']", "", r"`labels` under \[heads.lanes\]"),
        ("labels = ['background', 'line']", "labels = [0, 1]", "in quotes"),
        ('output = "lines"', 'output = "lines"\ndecoder = "yolo"', "decoder is 'yolo'. Choose from: yolov5"),
        ('output = "lines"', 'output = "lines"\ndecoder = "boxes"', r"\(1, N, 6\)"),
        ("\"lines\"\nlabels = ['background', 'line']", "\"area\"\nlabels = ['a', 'b', 'c']", "2 heads would read area"),
    ],
)
def test_a_slip_names_the_file_and_what_there_is(export, tmp_path, old, new, message):
    assert old in road.MASKS
    with pytest.raises(ads.InputError, match=message) as raised:
        export(road.MASKS.replace(old, new))
    assert "road.toml" in str(raised.value) and not (tmp_path / "out").exists()


def test_letter_case_and_line_ends_do_not_matter(tmp_path):
    (tmp_path / "road.toml").write_text(road.MASKS)
    clean = read_description(tmp_path / "road.toml")
    messy = road.MASKS.replace("[input]", "[Input]").replace("align_corners", "Align-Corners").replace('"rgb"', '"RGB"')
    (tmp_path / "road.toml").write_bytes(b"\xef\xbb\xbf" + messy.replace("\n", "\r\n").encode())
    assert read_description(tmp_path / "road.toml") == clean


def test_one_named_head_makes_a_file_of_format_1_and_a_note_for_each_unread_output(export, frames):
    exported = export(ONE_HEAD, channels="bgr")
    (info,) = ads.model_info(exported["fp32"])
    assert [tensor.name for tensor in info.outputs] == ["mask", "finite"] and info.card.as_stored()["format"] == 1
    assert info.card.input.channels == "bgr"
    assert [note.split()[5] for note in exported.report.notes if "No head" in note] == [
        "lines,",
        "corners,",
        "confidences,",
    ]
    with ads.load(exported["fp32"]) as model:
        result = model.predict(frames[0])
    assert isinstance(result, ads.Segmentation) and result["drivable"] is result
    assert result.scenery == ("background", "drivable")


def test_aligned_corners_are_pytorchs_and_need_format_2(export, network, frames):
    exported = export(ONE_HEAD.replace("align_corners = false", "align_corners = true"))
    with ads.load(exported["fp32"]) as model:
        masks = np.array([model.predict(frame_bgr).mask for frame_bgr in frames])
        assert model.card.as_stored()["format"] == 2
    assert np.mean(masks == road.masks_of(network, frames, "area", align_corners=True)) >= 0.9999
    assert np.mean(masks == road.masks_of(network, frames, "area")) < 0.99


def test_a_head_that_ends_in_a_sigmoid_survives_fp16(frames, tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1), torch.nn.Sigmoid())
    module[0].weight.data[:] = torch.tensor([200.0, 0, -200]).view(1, 3, 1, 1)  # Many of its answers are exactly 1.
    paths = ads.export_model(
        module,
        tmp_path,
        labels=road.LANES,
        size=(road.WIDTH, road.HEIGHT),
        normalisation="imagenet",
        channels="rgb",
        fp16=True,
    )
    with ads.load(paths["fp32"]) as exact, ads.load(paths["fp16"]) as halved:
        expected = exact.predict(frames[0]).mask
        assert 0.1 < expected.mean() < 0.9 and np.mean(halved.predict(frames[0]).mask == expected) > 0.99


def test_an_option_for_one_head_or_for_another_kind_is_refused(team, tmp_path):
    command = ("export", team / "road.onnx", "--describe", team / "masks.toml", "-o", tmp_path)
    assert "--labels is for one head" in refusal(*command, "--labels", "voc")
    assert "--no-nms is for detection" in refusal(*command, "--no-nms")


def test_info_shows_any_files_tensors_and_our_card(team, from_torch, tmp_path):
    theirs = ads_command("info", team / "road.onnx").stdout
    assert "1 x 3 x 16 x 24" in theirs and "confidences" in theirs and "no ads card" in theirs
    ours = ads_command("info", from_torch, "--json", tmp_path / "info.json").stdout
    assert "The head lanes gives a mask" in ours and "score over 0.6" in ours and "INT8 changed the AP" in ours
    first = json.loads((tmp_path / "info.json").read_text())["files"][0]
    assert first["inputs"][0] == {"name": "frame", "dtype": "uint8", "shape": [1, road.HEIGHT, road.WIDTH, 3]}
    assert first["card"]["heads"]["lanes"]["labels"]["names"] == road.LANES
    assert "no ONNX file" in refusal("info", team / "masks.toml")
