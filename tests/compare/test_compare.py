"""`ads compare`, on models that name each pixel after its strongest colour channel."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ads
from ads.compare import intervals
from tests.helpers import ads_command, refusal

RELEASED = Path(__file__).parents[1] / "released/files"
CLASSES = ["road", "sky", "car"]
FRAMES = 12
FAINT_CARS = (2, 7)
ANY_LATENCY = "max_baseline_latency_ratio = 1e6\n"


def export(folder, heads, size=(64, 48), car_bias=0.0):
    """`heads` gives each head's classes, each with the channel that it stands for."""
    folder.mkdir()
    nodes, weights, outputs = [], [], []
    description = '[input]\nchannels = "rgb"\nnormalisation = "unit"\n'
    for name, channels in heads.items():
        chosen = list(channels.values())
        weights.append(numpy_helper.from_array(np.eye(3, dtype="f4")[chosen][..., None, None], f"{name}.w"))
        weights.append(numpy_helper.from_array(np.float32([0, 0, car_bias])[chosen], f"{name}.b"))
        nodes.append(helper.make_node("Conv", ["x", f"{name}.w", f"{name}.b"], [name]))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, len(chosen), *size[::-1]]))
        description += f'[heads.{name}]\noutput = "{name}"\nlabels = {json.dumps(list(channels))}\n'
    pixels = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, *size[::-1]])
    graph = helper.make_graph(nodes, "colours", [pixels], outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), folder / "net.onnx")
    (folder / "net.toml").write_text(description)
    ads.export_model(folder / "net.onnx", folder.with_suffix(""), describe=folder / "net.toml")


@pytest.fixture(scope="module")
def work(shared):
    def write(folder):
        rng = np.random.default_rng(0)
        for index in range(FRAMES):
            truth = np.zeros((48, 64), np.uint8)
            truth[: rng.integers(8, 16)] = 1
            truth[20:44, 4 + 2 * index : 28 + 2 * index] = 2
            frame_rgb = np.eye(3, dtype=np.uint8)[truth] * 150 + 60 * (index % 2)
            if index in FAINT_CARS:
                frame_rgb[truth == 2] = 100, 90, 120
            for part, image in (("images", frame_rgb[..., ::-1]), ("masks", np.roll(truth, index % 3, axis=1))):
                place = folder / "data" / part / "val" / ("day" if index < 6 else "night")
                place.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(place / f"{index:02}.png"), image)
        (folder / "data/classes.txt").write_text("\n".join(CLASSES))
        usual = {"road": 0, "sky": 1, "car": 2}
        export(folder / "old.source", {"scene": usual})
        export(folder / "shy.source", {"scene": usual}, car_bias=-0.19)
        export(folder / "other.source", {"mask": {"Sky": 1, "<b>van": 2, "road": 0}}, size=(32, 24))
        export(folder / "two.source", {"ground": {"road": 0, "rest": 1}, "scene": usual})
        (folder / "gate.toml").write_text(ANY_LATENCY)

    return shared("compared", write)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """The widths of the intervals have tests of their own."""
    monkeypatch.setattr(intervals, "_DRAWS", 10)


def compare(work, *models, **options):
    defaults = {"data": work / "data", "gate": work / "gate.toml", "timed_frames": 1}
    return ads.compare_models([work / model for model in models], **defaults | options)


def iou_in_numpy(work, model, class_id, folder="*"):
    hits = union = 0
    with ads.load(work / model) as loaded:
        for path in (work / "data/images/val").glob(f"{folder}/*.png"):
            found = loaded.predict(cv2.imread(str(path))).mask == class_id
            labelled = cv2.imread(str(work / "data/masks/val" / path.parent.name / path.name), 0) == class_id
            hits += (found & labelled).sum()
            union += (found | labelled).sum()
    return hits / union


def misses(report):
    return {check.name: check.outcome for model in report.models for check in model.checks if check.is_miss}


def test_accuracy_and_differences_are_numpys_and_the_lost_objects_are_the_planted_ones(work):
    report = compare(work, "old", "shy", "old")
    head = report.heads["scene"]
    for accuracy, folder in ((head.accuracy, "*"), (head.slices["night"], "night")):
        old, shy = (np.array([iou_in_numpy(work, model, i, folder) for i in range(3)]) for model in ("old", "shy"))
        assert [each.value for each in accuracy.scores["shy"].classes.values()] == pytest.approx(shy)
        assert [each.value for each in accuracy.differences["shy"].classes.values()] == pytest.approx(shy - old)
        assert accuracy.differences["shy"].overall.value == pytest.approx((shy - old).mean())
    same = head.accuracy.differences["old (3)"].overall
    assert (same.value, same.low, same.high) == (0, 0, 0)
    lost = head.changes["shy"].lost
    planted = {f"{index:02}.png" for index in FAINT_CARS}
    assert {each.frame for each in lost.listed_frames} == {each.frame for each in lost.listed_objects} == planted
    assert lost.objects == {"car": 2} and not head.changes["shy"].gained.frames
    assert report.exit_code == 1 and misses(report)["max_baseline_class_drop_points.car"] == "failed"
    assert all(reason.startswith("shy: ") for reason in report.reasons())
    assert report.models[1].latency_ratio == report.models[1].latency_ms.p50 / report.models[0].latency_ms.p50

    backwards = compare(work, "shy", "old")
    assert backwards.passed and backwards.heads["scene"].changes["old"].gained.objects == {"car": 2}


def test_classes_match_by_name_and_a_lost_one_must_be_waived_or_mapped(work, tmp_path):
    report = compare(work, "old", "other")
    classes = report.heads["scene"].accuracy.scores["other"].classes
    assert list(classes) == ["road", "sky"] and classes["sky"].value > 0.9
    assert misses(report)["baseline_classes"] == "unchecked"

    gate = tmp_path / "gate.toml"
    gate.write_text(ANY_LATENCY + "max_baseline_miou_drop_points = 50\nmax_baseline_class_drop_points = 50")
    assert compare(work, "old", "other", gate=gate).exit_code == 2
    waived = compare(work, "old", "other", gate=gate, waive="baseline_classes")
    assert waived.passed and waived.waived == ["baseline_classes"]
    (tmp_path / "map.toml").write_text('"<b>van" = "car"')
    mapped = compare(work, "old", "other", gate=gate, class_map=tmp_path / "map.toml")
    car = mapped.heads["scene"].accuracy.scores["other"].classes["car"]
    assert mapped.passed and car.value > 0.85


def test_a_gate_file_holds_for_slices_and_no_limit_passes_unchecked(work, tmp_path):
    gate = tmp_path / "gate.toml"
    limits = "max_baseline_latency_ratio = 1e-6\nmin_miou = 1\nmax_p99_ms = 1e6\nmin_agreement = 0.5\n"
    gate.write_text(limits + "[slices.night]\nmax_baseline_miou_drop_points = 1\n[slices.fog]\nmin_miou = 0")
    found = misses(compare(work, "old", "shy", gate=gate))
    failed = ("max_baseline_latency_ratio", "min_miou", "slices.night.max_baseline_miou_drop_points")
    assert {found[name] for name in failed} == {"failed"}
    assert {found[name] for name in ("max_p99_ms", "min_agreement", "slices.fog")} == {"unchecked"}


def test_without_labels_accuracy_is_a_note_and_the_first_model_stands_in(work):
    report = compare(work, "old", "shy", "other", data=work / "data/images/val/day")
    head = report.heads["scene"]
    assert report.passed and head.accuracy is None and list(head.changes) == ["shy"]
    assert head.changes["shy"].lost.objects == {"car": 1}
    assert head.changes["shy"].lost.listed_frames[0].later == pytest.approx(1 - 24 * 24 / (64 * 48))
    assert "without labels" in " ".join(report.notes)


def test_a_head_may_be_added_and_not_lost(work):
    added = compare(work, "old", "two")
    assert added.passed and added.heads["ground"].accuracy is None
    assert added.heads["scene"].accuracy.differences["two"].overall.value == 0
    assert misses(compare(work, "two", "old")) == {"baseline_heads": "unchecked"}


def test_one_long_clip_is_resampled_in_blocks(work, tmp_path):
    shutil.copy(work / "data/classes.txt", tmp_path)
    for part in ("images", "masks"):
        (tmp_path / part).mkdir()
        for index in range(20):
            shutil.copy(work / "data" / part / "val/day/00.png", tmp_path / part / f"{index:02}.png")
    resampled = compare(work, "old", "shy", data=tmp_path).heads["scene"].accuracy.resampled
    assert resampled.units == {"block": 5}


def test_detectors_get_the_ap_that_bench_gives(work):
    options = {"data": RELEASED / "box-data", "runtime": "onnxruntime"}
    report = compare(work, RELEASED / "detector", RELEASED / "detector/int8.onnx", **options)
    benched = ads.bench_model(RELEASED / "detector/int8.onnx", reference=RELEASED / "detector", **options)
    (head,) = report.heads.values()
    assert [model.variant for model in report.models] == ["fp32", "int8"]
    assert head.accuracy.scores["detector/int8.onnx"].overall.value == benched.results[0].accuracy.ap
    assert misses(report) == {"enough_frames": "unchecked"}


def test_the_command_writes_each_report(work, tmp_path):
    paths = {name: tmp_path / f"report.{name}" for name in ("json", "html", "junit")}
    arguments = ["compare", work / "old", work / "shy", work / "other", "--data", work / "data", "--timed-frames", 1]
    output = ads_command(*arguments, *(each for name in paths for each in (f"--{name}", paths[name])), code=1).output
    assert "absent" in output and "Resampled: 12 single frames" in output and output.endswith("FAILED\n")
    assert json.loads(paths["json"].read_text())["heads"]["scene"]["changes"]["shy"]["lost"]["objects"] == {"car": 2}
    suites = ElementTree.parse(paths["junit"]).getroot()
    assert suites[1].get("name") == "shy against old" and int(suites[1].get("failures")) > 0
    page = paths["html"].read_text()
    assert "<img" in page and "&lt;b&gt;van" in page and "<b>" not in page and "--paper:" in page
    ads_command(*arguments, "--html", paths["html"], "--no-pictures", code=1)
    assert "<img" not in paths["html"].read_text()


def test_what_cannot_be_compared_is_refused(work):
    assert "two models or more" in refusal("compare", work / "old")
    assert "nothing to compare" in refusal("compare", work / "old", RELEASED / "detector")
    both = ("compare", work / "old", work / "shy")
    assert "one runtime" in refusal(*both, "--runtime", "onnxruntime", "--runtime", "openvino")
    assert "is labelled for" in refusal(*both, "--data", RELEASED / "box-data")
    assert "name one file" in refusal(*both, "--json", work / "a", "--html", work / "a")
