"""Detectors of each family. Each tiny file gives one person, whose box is worked out by hand."""

import json
import sys

import cv2
import numpy as np
import onnx
import pytest
import torch

import ads
from ads.datasets.known import COCO
from tests.export.sources.graphs import arguments_for, export_as_advised, floats, results_of, write_onnx
from tests.helpers import ONNX_RUNTIMES, UNIT_RGB, ads_command, fake_distribution, real_data, refusal, run_graph

CLASSES = ["car", "person", "bus"]
FRAME_BGR = np.full((64, 128, 3), 255, np.uint8)
BOX = np.array([16, 20, 40, 28])
"""In the 64 x 64 pixels that each network sees."""
CENTRED = [28, 24, 24, 8]


def constant(path, metadata=None, **outputs):
    """A file that returns these arrays for any frame."""
    types = {"float32": "float", "int64": "int64"}
    listed = ", ".join(f"{types[each.dtype.name]}{list(each.shape)} {name}" for name, each in outputs.items())
    sums = [f"{name}_zero = CastLike(zero, {name}_rows)\n {name} = Add({name}_rows, {name}_zero)" for name in outputs]
    text = f"""(float[1, 3, 64, 64] x) => ({listed}) <float nothing = {{0}}> {{
        mean = ReduceMean<keepdims = 0>(x)
        zero = Mul(mean, nothing)
        {chr(10).join(sums)}
    }}"""
    return write_onnx(path, text, 17, metadata, **{f"{name}_rows": each for name, each in outputs.items()})


def yolov5_rows():
    return floats([[[*CENTRED, 0.9, 0.1, 0.8, 0], [29, 24, 24, 8, 0.5, 0, 0.9, 0], [50, 30, 4, 4, 0.1, 0.9, 0, 0]]])


def yolov8_rows():
    return floats([[[*CENTRED, 0.1, 0.72, 0], [29, 24, 24, 8, 0, 0.5, 0]]]).transpose(0, 2, 1).copy()


def yolox_rows():
    rows = np.zeros((1, 64 + 16 + 4, 8), np.float32)
    rows[0, 64 + 1 * 4 + 1] = [0.75, 0.5, np.log(1.5), np.log(0.5), 0.9, 0.1, 0.8, 0]  # At stride 16, the cell 1, 1.
    rows[0, 3 * 8 + 3] = [0.5, 0, np.log(3), 0, 0.9, 0.6, 0, 0]  # The same box, in another class.
    return rows


def detr_outputs():
    logits = np.log(floats([[[0.26, 0.72, 0.01, 0.01], [0.01, 0.01, 0.01, 0.97]]]))
    return {"pred_boxes": floats([[CENTRED, CENTRED]]) / 64, "logits": logits}


IN_THE_MIDDLE = (BOX - [0, 16, 0, 16]) * 2
STRETCHED = BOX * [2, 1, 2, 1]
FINISHED = floats([[[*BOX, 0.72, 1], [0, 0, 0, 0, 0, 0]]])
FAMILIES = {
    "yolov5": ("yolov5", {"output": yolov5_rows()}, IN_THE_MIDDLE),
    "yolov8": ("yolov8", {"output0": yolov8_rows()}, IN_THE_MIDDLE),
    "yolox": ("yolox", {"output": yolox_rows()}, BOX * 2),
    "yolox that decodes": ("yolox", {"output": yolov5_rows()}, BOX * 2),
    "detr": ("detr", detr_outputs(), STRETCHED),
    "finished": ("yolov8", {"output0": FINISHED}, IN_THE_MIDDLE),
    "finished in three": (
        "yolov5",
        {"boxes": floats([BOX]), "labels": np.array([1]), "scores": floats([0.72])},
        IN_THE_MIDDLE,
    ),
}


def assert_one_person(folder, box_xyxy, frame_bgr=FRAME_BGR):
    for result in results_of(folder, frame_bgr):
        assert [result.labels.names[class_id] for class_id in result.class_ids] == ["person"]
        np.testing.assert_allclose(result.boxes, [box_xyxy], atol=0.01)
        np.testing.assert_allclose(result.scores, [0.72], atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_box_in_the_frames_pixels(family, tmp_path):
    decoder, outputs, expected = FAMILIES[family]
    ads_command(*arguments_for(constant(tmp_path / "theirs.onnx", **outputs), CLASSES, "--decoder", decoder))
    assert_one_person(tmp_path / "out", expected)


@pytest.mark.parametrize(
    ("decoder", "rows", "inside", "border"),
    [
        ("yolov5", yolov5_rows(), [30 / 255, 20 / 255, 10 / 255], (slice(0, 16), 114 / 255)),
        ("yolox", yolox_rows(), [10, 20, 30], (slice(32, 64), 114)),
    ],
)
def test_a_decoder_brings_its_familys_input_into_the_graph(decoder, rows, inside, border, tmp_path):
    path = constant(tmp_path / "theirs.onnx", output=rows)
    ads_command(*arguments_for(path, CLASSES, "--decoder", decoder, "--camera", "128x64", "--no-nms"))
    assert_one_person(tmp_path / "out", FAMILIES[decoder][2])
    model = onnx.load(tmp_path / "out/fp32.onnx")
    pixels_name = next(node.input[0] for node in model.graph.node if node.op_type == "ReduceMean")
    model.graph.output.insert(0, onnx.helper.make_tensor_value_info(pixels_name, onnx.TensorProto.FLOAT, None))
    frames_bgr = np.full((1, 64, 128, 3), (10, 20, 30), np.uint8)
    pixels = run_graph(model.SerializeToString(), "onnxruntime", frames_bgr)[0][0]
    np.testing.assert_allclose(pixels[:, 24, 5], inside, rtol=1e-5)
    np.testing.assert_allclose(pixels[:, border[0]], border[1], rtol=1e-5)


def test_class_names_come_from_the_files_metadata(tmp_path):
    path = constant(tmp_path / "theirs.onnx", {"names": "{0: 'car', 1: 'person', 2: 'bus'}"}, output0=yolov8_rows())
    ads_command("export", path, "--decoder", "YOLOv8", "-o", tmp_path / "out")
    assert_one_person(tmp_path / "out", IN_THE_MIDDLE)
    assert "another order: car, person, bus" in refusal(*arguments_for(path, CLASSES[::-1], "--decoder", "yolov8"))


def test_unused_ids_are_left_out_of_the_classes(tmp_path):
    path = constant(tmp_path / "theirs.onnx", **detr_outputs())
    ads_command(*arguments_for(path, ["N/A", "person", "N/A"], "--decoder", "detr"))
    assert_one_person(tmp_path / "out", STRETCHED)
    assert ads.model_info(tmp_path / "out")[0].card.labels.names == ("person",)


@pytest.mark.parametrize(
    ("outputs", "options", "words"),
    [
        ({"output": yolov5_rows()}, UNIT_RGB, "name its family with --decoder"),
        (
            {"output": yolox_rows() - floats([0, 0, 1, 1, 0, 0, 0, 0])},
            ("--decoder", "yolov5"),
            "fits the decoder yolox",
        ),
        ({"output": yolov8_rows()}, ("--decoder", "yolov5"), "fits the decoder yolov8"),
        ({"output": yolov8_rows() / 64}, ("--decoder", "yolov8"), "these are fractions"),
        ({"output": yolov8_rows() * 2}, ("--decoder", "yolov8"), "scores from 0 to 1"),
        ({"output": floats([[[*BOX, 0, 1, 0]] * 16])}, ("--decoder", "yolov8"), "these are corners"),
        ({"output": floats([[[*BOX, 0.9, 7]]])}, ("--decoder", "yolov8"), "class id 7"),
        ({"output": yolov5_rows()}, ("--decoder", "boxes"), "--normalisation imagenet"),
    ],
)
def test_a_detector_of_another_family_is_refused_and_not_misread(outputs, options, words, tmp_path):
    assert words in refusal(*arguments_for(constant(tmp_path / "theirs.onnx", **outputs), CLASSES, *options))


def test_rows_that_may_be_finished_ask_which_they_are(tmp_path):
    path = constant(tmp_path / "theirs.onnx", output=FINISHED)
    export_as_advised(arguments_for(path, CLASSES[:2], "--decoder", "boxes", *UNIT_RGB), choice=1)
    assert_one_person(tmp_path / "out", STRETCHED)


def test_yolov8_in_rows_may_be_another_family_and_is_asked_about(tmp_path):
    path = constant(tmp_path / "theirs.onnx", output=yolov8_rows().transpose(0, 2, 1).copy())
    message, _ = export_as_advised(arguments_for(path, CLASSES, "--decoder", "yolov8"))
    assert "yolov5 with one label less" in message
    assert_one_person(tmp_path / "out", IN_THE_MIDDLE)


def test_as_many_logits_as_labels_ask_for_the_activation(tmp_path):
    logits = np.log(floats([[[0.01, 0.72 / 0.28, 0.01]]]))
    path = constant(tmp_path / "theirs.onnx", logits=logits, pred_boxes=floats([[CENTRED]]) / 64)
    export_as_advised(arguments_for(path, CLASSES, "--decoder", "detr", *UNIT_RGB))
    assert_one_person(tmp_path / "out", STRETCHED)


def test_a_last_logit_that_may_be_a_class_is_asked_about(tmp_path):
    path = constant(tmp_path / "theirs.onnx", logits=floats([[[-3, -2, -4, -5]]]), pred_boxes=floats([[CENTRED]]) / 64)
    assert "may mean no object, or be a class" in refusal(*arguments_for(path, CLASSES, "--decoder", "detr"))


def test_without_suppression_each_class_of_a_place_is_a_box(tmp_path):
    path = constant(tmp_path / "theirs.onnx", output=floats([[[*CENTRED, 1, 0.5, 0.7, 0]]]))
    ads_command(*arguments_for(path, CLASSES, "--decoder", "yolox", "--nms-iou", 1))
    assert all(result.class_ids.tolist() == [1, 0] for result in results_of(tmp_path / "out", FRAME_BGR))


def test_finished_detections_that_cannot_be_checked_ask_for_their_columns_and_never_drop_a_class(tmp_path):
    text = """(float[1, 3, 64, 64] x) => (float[1, 1, 6] y) {
        darkest = ReduceMin<keepdims = 0>(x)
        is_white = Floor(darkest)
        y = Mul(row, is_white)
    }"""
    path = write_onnx(tmp_path / "theirs.onnx", text, row=floats([[[*BOX, 0.9, 7]]]))
    message, _ = export_as_advised(arguments_for(path, CLASSES, "--decoder", "boxes", *UNIT_RGB))
    assert "found none" in message
    for runtime in ONNX_RUNTIMES:
        with ads.load(tmp_path / "out", runtime) as model, pytest.raises(ads.NonFiniteError, match="class id"):
            model.predict(FRAME_BGR)


SUPPRESSING = """
    (float[1, 3, 64, 64] x) => (float[n, 7] found)
    <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0.5}, int64[1] one = {1}, int64 two = {2},
     int64[2] ends = {0, 1}, int64[1] flat = {-1}, int64[2] table = {-1, 4}> {
        brightness = ReduceMin<keepdims = 0>(x)
        scores = Mul(all_scores, brightness)
        chosen = NonMaxSuppression(corners, scores, most, overlap, least)
        places = Gather<axis = 1>(chosen, two)
        every_box = Reshape(corners, table)
        boxes = Gather(every_box, places)
        best = GatherND(scores, chosen)
        score = Unsqueeze(best, one)
        frame_and_class = Gather<axis = 1>(chosen, ends)
        numbers = Cast<to = 1>(frame_and_class)
        found = Concat<axis = 1>(numbers, boxes, score)
    }"""


def test_suppression_in_the_graph_stays_as_it_is(tmp_path):
    constants = {"corners": floats([[BOX, BOX + 1]]), "all_scores": floats([[[0, 0], [0.72, 0.7], [0.4, 0]]])}
    arguments = arguments_for(write_onnx(tmp_path / "theirs.onnx", SUPPRESSING, **constants), CLASSES, *UNIT_RGB)
    (tmp_path / "model.toml").write_text(
        '[heads.objects]\ndecoder = "boxes"\ncolumns = ["skip", "class", "left", "top", "right", "bottom", "score"]'
    )
    ads_command(*arguments, "--describe", tmp_path / "model.toml")
    assert_one_person(tmp_path / "out", STRETCHED)
    assert all(len(result.boxes) == 0 for result in results_of(tmp_path / "out", FRAME_BGR // 2))


def test_a_description_may_add_suppression_to_finished_detections(tmp_path):
    path = constant(tmp_path / "theirs.onnx", found=floats([[[*BOX, 0.7, 1], [*(BOX + 1), 0.6, 1]]]))
    description = tmp_path / "model.toml"
    for line, boxes in (("", 2), ("nms_iou = 0.5", 1)):
        description.write_text(f'[heads.objects]\ndecoder = "boxes"\n{line}')
        ads_command(*arguments_for(path, CLASSES, *UNIT_RGB), "--describe", description, "--overwrite")
        assert {len(result.boxes) for result in results_of(tmp_path / "out", FRAME_BGR)} == {boxes}


LEARNT = """
    (float[1, 3, 64, 96] x) => (float[n, 4] boxes, float[n] scores, int64[n] labels)
    <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0.5}, int64 one = {1}, int64 two = {2},
     int64[3] by_class = {1, 3, -1}, float same = {1}> {
        wide = Conv<strides = [32, 32]>(x, first)
        active = Relu(wide)
        logits = Conv(active, second, bias)
        shares = Sigmoid(logits)
        every_score = Reshape(shares, by_class)
        chosen = NonMaxSuppression(corners, every_score, most, overlap, least)
        places = Gather<axis = 1>(chosen, two)
        labels = Gather<axis = 1>(chosen, one)
        kept = Gather(table, places)
        moved = MatMul(kept, identity)
        boxes = Mul(moved, same)
        best = GatherND(every_score, chosen)
        scores = Cast<to = 1, saturate = 1>(best)
    }"""


@pytest.mark.slow
def test_a_model_that_suppresses_goes_through_fp16_and_int8(scenes, tmp_path):
    table = floats([[x, y, x + 30, y + 30] for y in (0, 32) for x in (0, 32, 64)])
    constants = {
        "first": np.eye(16, 3, dtype=np.float32)[..., None, None] * np.full((32, 32), 1 / 1024, np.float32),
        "second": (8 * np.eye(3, 16) + np.random.default_rng(0).normal(0, 1e-3, (3, 16))).astype("f")[..., None, None],
        "bias": floats([-3, -3, -3]),
        "identity": np.eye(4, dtype=np.float32),
    }
    path = write_onnx(tmp_path / "theirs.onnx", LEARNT, 19, table=table, corners=table[None], **constants)
    lossy = ("--fp16", "--int8", "--max-ap-drop", 10, "--data", scenes / "train")
    ads_command(*arguments_for(path, CLASSES, "--decoder", "boxes", *UNIT_RGB, *lossy))
    for variant in ("fp16", "int8"):
        for result in results_of(tmp_path / "out", np.full((64, 96, 3), (0, 0, 128), np.uint8), variant=variant):
            assert sorted(result.boxes.tolist()) == sorted(table.tolist()) and not result.class_ids.any()
            np.testing.assert_allclose(result.scores, 1 / (1 + np.exp(3 - 8 * 128 / 255)), atol=0.03)


PLUG_IN = """
import numpy as np

import ads


class Squares(ads.Decoder):
    usual_input = ads.StatedInput(channels="rgb", mean=(0, 0, 0), std=(1, 1, 1))

    @property
    def row_width(self):
        return 3 + self.classes

    def in_graph(self, build, rows):
        corner, side, scores = (build("Slice", rows, [a], [b], [2]) for a, b in ((0, 2), (2, 3), (3, self.row_width)))
        return build("Concat", corner, build("Add", corner, side), axis=2), scores

    def in_numpy(self, rows):
        return np.concatenate([rows[..., :2], rows[..., :2] + SLIP * rows[..., 2:3]], axis=2), rows[..., 3:]


SLIP = 1
"""


def test_a_teams_decoder_is_a_plug_in_that_the_vehicle_does_without(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "team_decoder.py").write_text(PLUG_IN)
    fake_distribution(site, "team_decoder", "1", "[ads.decoders]\nsquares = team_decoder:Squares")
    maps = {"fine": np.zeros((1, 6, 2, 2), np.float32), "coarse": floats([4, 8, 16, 0, 0.72, 0], 1, 6, 1, 1)}
    arguments = arguments_for(constant(tmp_path / "theirs.onnx", **maps), CLASSES, "--decoder", "squares")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        ads_command(*arguments)
        sys.modules["team_decoder"].SLIP = 2
        assert "of boxes agree" in refusal(*arguments, code=1)
    del sys.modules["team_decoder"]
    assert_one_person(tmp_path / "out", [8, 8, 40, 24])


class Yolop(torch.nn.Module):
    def forward(self, pixels):
        return torch.from_numpy(yolov5_rows()) + 0 * pixels.mean(), pixels[:, :2]


@pytest.mark.slow
def test_boxes_and_a_mask_share_one_letterbox(tmp_path):
    (tmp_path / "model.toml").write_text(
        f'[heads.objects]\ndecoder = "yolov5"\nlabels = {CLASSES}\n[heads.area]\nlabels = ["red", "green"]'
    )
    ads.export_model(Yolop(), tmp_path / "out", describe=tmp_path / "model.toml", size=(64, 64))
    frame_bgr = np.zeros_like(FRAME_BGR)
    frame_bgr[:10, :, 1] = frame_bgr[10:, :, 2] = 255
    for result in results_of(tmp_path / "out", frame_bgr):
        np.testing.assert_allclose(result.boxes, [IN_THE_MIDDLE])
        np.testing.assert_array_equal(result.mask, frame_bgr[..., 1] > 0)
    assert ads.bench_model(tmp_path / "out", runtime=ONNX_RUNTIMES, frames=4).passed


@pytest.mark.long
def test_detr_gives_the_boxes_of_its_own_post_processing(tmp_path):
    transformers = pytest.importorskip("transformers")
    name = "facebook/detr-resnet-50"
    module = transformers.DetrForObjectDetection.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    ads.export_model(module, tmp_path, decoder="detr", size=(480, 352))
    for path in sorted((real_data("coco") / "val2017").iterdir())[1:4]:
        frame_bgr = cv2.resize(cv2.imread(str(path)), (480, 352))
        with torch.no_grad():
            outputs = module(**processor(frame_bgr[..., ::-1].copy(), do_resize=False, return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(outputs, 0.25, [(352, 480)])
        order = theirs["scores"].argsort(descending=True)
        names = [module.config.id2label[class_id] for class_id in theirs["labels"][order].tolist()]
        for result in results_of(tmp_path, frame_bgr):
            assert names and [result.labels.names[class_id] for class_id in result.class_ids] == names
            np.testing.assert_allclose(result.boxes, theirs["boxes"][order].numpy().clip(0, [480, 352] * 2), atol=0.01)


@pytest.mark.slow
def test_yolox_nano_scores_what_an_independent_decoder_gives(tmp_path):
    """Those figures are from pycocotools."""
    ads.export_model(real_data("yolox") / "yolox_nano.onnx", tmp_path, decoder="yolox", labels=COCO.name)
    report = ads.bench_model(tmp_path, data=real_data("coco"), runtime=ONNX_RUNTIMES)
    assert report.passed
    for result in report.results:
        assert (result.accuracy.ap, result.accuracy.ap50) == pytest.approx((0.265, 0.368), abs=0.005)


def test_the_reference_that_bench_saves_has_each_boxs_rival(tmp_path):
    ads_command(*arguments_for(constant(tmp_path / "theirs.onnx", output=yolox_rows()), CLASSES, "--decoder", "yolox"))
    ads.bench_model(tmp_path / "out", runtime="onnxruntime", frames=1, save_reference=tmp_path / "saved")
    saved = [json.loads(path.read_text()) for path in (tmp_path / "saved").glob("synthetic*.json")]
    assert [each["rival_scores"] for each in saved] == [[pytest.approx(0.9 * 0.6)]]
