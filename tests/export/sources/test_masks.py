"""The many forms in which a model takes a frame and gives a mask. Each answer is worked out by hand."""

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import ads
from tests.export.sources.graphs import arguments_for, export_as_advised, floats, results_of, write_onnx
from tests.helpers import ONNX_RUNTIMES, UNIT_RGB, ads_command, edit_constant, edit_file, refusal

COLOURS = ["red", "green", "blue"]
CLASS_IDS = np.random.default_rng(0).integers(3, size=(4, 6)).repeat(8, axis=0).repeat(8, axis=1)
FRAME_BGR = (np.eye(3)[CLASS_IDS][..., ::-1] * 200).astype(np.uint8)


TIES_MAY_DIFFER = ("--min-agreement", 0.9)  # These networks pass pixels on, and those of a grey are exact ties.


def assert_masks(folder, frame_bgr, expected):
    for result in results_of(folder, frame_bgr):
        np.testing.assert_array_equal(result.mask, expected)


FORMS = {
    "uint8, channels last, with no batch": """
        (uint8[32, 48, 3] x) => (float[32, 48, 3] y) { y = Cast<to = 1>(x) }""",
    "FP16 at both ends": "(float16[1, 3, 32, 48] x) => (float16[1, 3, 32, 48] y) { y = Relu(x) }",
    "flattened, classes last": """
        (float[1, 32, 48, 3] x) => (float[1, 1536, 3] y) <int64[3] flat = {1, -1, 3}> {
            rows = Reshape(x, flat)
            y = Softmax<axis = 2>(rows)
        }""",
    "flattened, classes first": """
        (float[1, 3, 32, 48] x) => (float[1, 3, 1536] y) <int64[3] flat = {1, 3, -1}> { y = Reshape(x, flat) }""",
    "an argmax": """
        (float[1, 3, 32, 48] x) => (int32[1, 1, 32, 48] y) {
            scores = Relu(x)
            best = ArgMax<axis = 1>(scores)
            y = Cast<to = 6>(best)
        }""",
    "an argmax at half the size": """
        (float[1, 3, 32, 48] x) => (int64[1, 16, 24] y) {
            scores = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)
            y = ArgMax<axis = 1, keepdims = 0>(scores)
        }""",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_mask(form, tmp_path):
    path = write_onnx(tmp_path / "theirs.onnx", FORMS[form])
    output = ads_command(*arguments_for(path, COLOURS, *UNIT_RGB, *TIES_MAY_DIFFER)).output
    assert_masks(tmp_path / "out", FRAME_BGR, CLASS_IDS)
    assert ("read as ids" in output) == (form == "an argmax at half the size")
    assert ads.bench_model(tmp_path / "out", runtime="onnxruntime", frames=2).passed


def test_the_scores_behind_a_finished_mask_of_floats_keep_their_meaning(tmp_path):
    text = """(float[1, 3, 32, 48] x) => (float[1, 1, 32, 48] y) <int64[2] two = {0, 1}> {
        logits = Gather<axis = 1>(x, two)
        shares = Softmax<axis = 1>(logits)
        best = ArgMax<axis = 1>(shares)
        y = Cast<to = 1>(best)
    }"""
    path = write_onnx(tmp_path / "theirs.onnx", text)
    ads_command(*arguments_for(path, COLOURS[:2], *UNIT_RGB, "--scores", *TIES_MAY_DIFFER))
    for result in results_of(tmp_path / "out", FRAME_BGR):
        np.testing.assert_allclose(result.confidence[CLASS_IDS < 2], 1 / (1 + np.exp(-200 / 255)), atol=1e-4)


def test_a_finished_mask_with_too_few_labels_is_refused(tmp_path):
    path = write_onnx(tmp_path / "theirs.onnx", FORMS["an argmax"])
    assert "class id 2, and 2 labels" in refusal(*arguments_for(path, COLOURS[:2], *UNIT_RGB))


def test_planes_with_width_and_height_swapped_are_refused(tmp_path):
    text = "(float[1, 3, 32, 48] x) => (float[1, 3, 48, 32] y) { y = Transpose<perm = [0, 1, 3, 2]>(x) }"
    assert "are swapped" in refusal(*arguments_for(write_onnx(tmp_path / "theirs.onnx", text), COLOURS, *UNIT_RGB))


class Finishing(nn.Module):
    def forward(self, pixels):
        return pixels.argmax(dim=1)


class Brightness(nn.Module):
    def forward(self, grey):
        return torch.cat([0.4 - grey, grey - 0.4], dim=1)


GREY_FILE = "(float[1, 1, 32, 48] x) => (float[1, 1, 32, 48] y) <float bar = {0.4}> { y = Sub(x, bar) }"


def test_a_grey_input_gets_opencvs_grey(tmp_path):
    path = write_onnx(tmp_path / "theirs.onnx", GREY_FILE)
    ads_command(*arguments_for(path, ["dark", "bright"], "--normalisation", "unit"))
    assert_masks(tmp_path / "out", FRAME_BGR, cv2.cvtColor(FRAME_BGR, cv2.COLOR_BGR2GRAY) > 102)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "labels", "channels", "expected"),
    [(Finishing(), COLOURS, "rgb", CLASS_IDS), (Brightness(), ["dark", "bright"], "grey", CLASS_IDS == 1)],
)
def test_modules_take_those_forms_too(module, labels, channels, expected, tmp_path):
    ads.export_model(module, tmp_path, labels=labels, size=(48, 32), normalisation="unit", channels=channels)
    assert_masks(tmp_path, FRAME_BGR, expected)
    assert ads.bench_model(tmp_path, runtime="onnxruntime", frames=2).passed


SIGMOIDS = """
    (float[1, 3, 32, 48] x) => (float[1, 2, 32, 48] y) {
        logits = Conv(x, weights, bias)
        y = Sigmoid(logits)
    }"""


def test_with_independent_sigmoids_a_pixel_may_have_no_class(tmp_path):
    weights = floats([[10, 0, 0], [0, 10, 0]], 2, 3, 1, 1)
    path = write_onnx(tmp_path / "theirs.onnx", SIGMOIDS, weights=weights, bias=floats([-4, -4]))
    message, _ = export_as_advised(arguments_for(path, COLOURS[:2], *UNIT_RGB, "--scores"))
    assert "independent sigmoids, or logits" in message
    for result in results_of(tmp_path / "out", FRAME_BGR):
        np.testing.assert_array_equal(result.mask, np.where(CLASS_IDS == 2, 255, CLASS_IDS))
        expected = 1 / (1 + np.exp(np.where(CLASS_IDS == 2, -4, 4 - 10 * 200 / 255)))
        np.testing.assert_allclose(result.confidence, expected, atol=1e-4)

    for part, image in (("images", FRAME_BGR), ("masks", (CLASS_IDS % 2).astype(np.uint8))):
        (tmp_path / "data" / part).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "data" / part / "0.png"), image)
    options = {"data": tmp_path / "data", "labels": tmp_path / "classes.txt", "runtime": "onnxruntime"}
    report = ads.bench_model(tmp_path / "out", **options)
    assert report.passed and report.results[0].accuracy.pixel_accuracy == pytest.approx(np.mean(CLASS_IDS < 2))

    def wake_the_first_class(graph):
        edit_constant(graph, lambda array: np.array_equal(array, [-4, -4]), lambda array: floats([0.5, -4]))

    edit_file(tmp_path / "out/fp32.onnx", wake_the_first_class)
    assert "a phantom red" in " ".join(ads.bench_model(tmp_path / "out", **options).reasons())


STRIDED = """
    (float[1, 3, SIDE, SIDE] x) => (float[1, 2, 9, 9] y) { y = Conv<strides = [8, 8]>(x, weights, bias) }"""


def strided(tmp_path, side):
    weights = floats([[0, 0, 0], [1, 1, 1]], 2, 3, 1, 1)
    text = STRIDED.replace("SIDE", str(side))
    path = write_onnx(tmp_path / "theirs.onnx", text, weights=weights, bias=floats([0, -1.6]))
    return arguments_for(path, ["background", "pole"], *UNIT_RGB)


def test_with_65_pixels_in_and_9_cells_out_the_corners_are_aligned(tmp_path):
    ads_command(*strided(tmp_path, 65))
    frame_bgr = np.zeros((65, 65, 3), np.uint8)
    frame_bgr[:, 5:12] = 255
    assert_masks(tmp_path / "out", frame_bgr, frame_bgr[..., 0] > 0)


def test_a_size_that_fits_neither_way_of_upsampling_asks_which(tmp_path):
    message, output = export_as_advised(strided(tmp_path, 70))
    assert "9x9 for an input of 70x70" in message and "with aligned corners" in output


@pytest.mark.parametrize(("choice", "axis"), [(0, 1), (1, 3)])
def test_classes_that_may_be_on_either_axis_ask_which(choice, axis, tmp_path):
    text = "(float[1, 3, 6, 6] x) => (float[1, 3, 3, 3] y) { y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) }"
    export_as_advised(
        arguments_for(write_onnx(tmp_path / "theirs.onnx", text), COLOURS, *UNIT_RGB, *TIES_MAY_DIFFER), choice
    )
    cells = np.random.default_rng(0).integers(256, size=(3, 3, 3), dtype=np.uint8)
    scores = torch.tensor(cells[..., ::-1].copy()).float().permute(2, 0, 1)[None].movedim(axis, 1)
    expected = nn.functional.interpolate(scores, scale_factor=2, mode="bilinear").argmax(1)[0]
    assert_masks(tmp_path / "out", cells.repeat(2, axis=0).repeat(2, axis=1), expected)


@pytest.mark.parametrize("options", [(), ("--camera", "96x64")])
def test_a_letterboxed_mask_comes_back_without_its_borders(options, tmp_path):
    path = write_onnx(tmp_path / "theirs.onnx", "(float[1, 3, 48, 48] x) => (float[1, 3, 48, 48] y) { y = Relu(x) }")
    (tmp_path / "model.toml").write_text('[input]\nresize = "letterbox"')
    ads_command(*arguments_for(path, COLOURS, *UNIT_RGB, "--scores", "--describe", tmp_path / "model.toml", *options))
    for result in results_of(tmp_path / "out", FRAME_BGR.repeat(2, axis=0).repeat(2, axis=1)):
        np.testing.assert_array_equal(result.mask, CLASS_IDS.repeat(2, axis=0).repeat(2, axis=1))
        assert result.probabilities.shape == (3, 32, 48)
    assert ads.model_info(tmp_path / "out")[0].card.as_stored()["format"] == 2
    assert ads.bench_model(tmp_path / "out", runtime=ONNX_RUNTIMES, frames=2).passed
