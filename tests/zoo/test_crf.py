"""Not in `make test`, since the CRF's library needs a C++ compiler."""

import json

import cv2
import numpy as np
import pytest

import ads
from ads.heads.mask.crf import refine
from tests.helpers import ads_command, refusal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scored(trained, shared):
    return shared("crf", lambda folder: ads_command("export", trained, "--scores", "--camera", "192x128", "-o", folder))


def test_it_moves_an_edge_to_where_the_colour_changes():
    frame = np.zeros((30, 480, 3), np.uint8)
    frame[:, 240:] = (0, 0, 200)
    second = 1 / (1 + np.exp((243.5 - np.arange(480, dtype=np.float32)) / 4)) * np.ones((30, 1), np.float32)
    probabilities = np.stack([1 - second, second])[None]
    assert probabilities.argmax(1)[0, 15].argmax() == 244
    assert np.array_equal(refine(frame, {"probabilities": probabilities})["mask"][0], frame[..., 2] > 0)


def test_load_and_predict_refine_alike_and_pass_the_self_test(scored, frame, tmp_path):
    cv2.imwrite(str(tmp_path / "frame.png"), frame)
    ads_command("predict", scored, tmp_path / "frame.png", "--crf", "--masks", "-o", tmp_path / "mask.png")
    with ads.load(scored) as plain, ads.load(scored, crf=True) as refining:
        before, after = plain.predict(frame), refining.predict(frame)
    assert 0.7 < np.mean(before.mask == after.mask) < 1
    assert after.confidence.shape == after.mask.shape and after.probabilities.shape == (11, 64, 96)
    assert np.array_equal(cv2.imread(str(tmp_path / "mask.png"), cv2.IMREAD_UNCHANGED), after.mask)


def test_bench_measures_with_and_without_it(scored, scenes, tmp_path):
    options = ["--data", scenes, "--runtime", "openvino", "--crf", "--json", tmp_path / "report.json"]
    assert "openvino crf" in ads_command("bench", scored, *options).output
    plain, refined = json.loads((tmp_path / "report.json").read_text())["results"]
    assert (plain["options"], refined["options"], refined["parity"]) == ({}, {"crf": True}, None)
    assert plain["parity"]["agreement"] >= 0.999
    assert refined["accuracy"]["miou"] != plain["accuracy"]["miou"]


def test_it_asks_for_an_export_with_scores(exported):
    assert "Export it with --scores" in refusal("bench", exported, "--crf")
    with pytest.raises(ads.InputError, match="scores=True"):
        ads.load(exported, crf=True)
