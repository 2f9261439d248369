"""The third verdict and its waivers, and evidence that is not what it claims to be."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import pytest

import ads
from ads.artifact.model_file import ModelFile
from ads.bench import harness
from ads.measure.checks import Check
from tests.helpers import edit_file, refusal, swap_channels

RUNTIME = ("--runtime", "onnxruntime")


@pytest.fixture
def alone(exported, tmp_path):
    """The file, with no reference beside it."""
    return shutil.copyfile(exported / "fp32.onnx", tmp_path / "fp32.onnx")


@pytest.fixture(scope="module")
def few_frames(scenes, saved):
    """The options of a quick run that passes."""
    return ("--data", scenes, "--frames", 4, "--reference", saved, *RUNTIME)


@pytest.fixture(scope="module")
def last_report(exported, scenes, saved, tmp_path_factory):
    path = tmp_path_factory.mktemp("last") / "report.json"
    assert ads.bench_model(exported, data=scenes, frames=4, reference=saved, runtime="onnxruntime", json=path).passed
    return path


@pytest.fixture
def baseline(last_report, tmp_path):
    """`baseline(change)` writes a changed copy of that report, from another machine so that no time is judged."""

    def write(change=lambda report: None):
        report = json.loads(last_report.read_text())
        report["environment"]["processor"] = "another"
        change(report)
        (tmp_path / "last.json").write_text(json.dumps(report))
        return "--baseline", tmp_path / "last.json"

    return write


def missed(report):
    checks = [*report["checks"], *(check for result in report["results"] for check in result["checks"])]
    return {check["name"]: check["outcome"] for check in checks if check["outcome"] != "passed"}


def skipped_in_junit(path):
    return {case.get("name") for case in ElementTree.parse(path).findall("*/testcase[skipped]")}


def change_one_pixel(path):
    frame_bgr = cv2.imread(str(path))
    frame_bgr[0, 0, 0] ^= 1
    cv2.imwrite(str(path), frame_bgr)


def test_every_report_lists_a_waived_reference(bench, alone, tmp_path):
    reports = ("--html", tmp_path / "r.html", "--junit", tmp_path / "r.xml")
    report, output = bench(alone, "--frames", 2, *RUNTIME, "--waive", "reference", *reports)
    verdict = "PASSED, with these waived: reference"
    assert report["passed"] and report["waived"] == ["reference"] and missed(report) == {"reference": "waived"}
    assert output.splitlines()[-1] == verdict and verdict in (tmp_path / "r.html").read_text()
    assert skipped_in_junit(tmp_path / "r.xml") == {"reference"}


@pytest.mark.parametrize(("line", "code"), [('waive = ["reference"]', 0), ('Waive = "enough_frames"', 2)])
def test_a_gate_file_waives_only_what_it_names(bench, alone, tmp_path, line, code):
    (tmp_path / "gate.toml").write_text(line)
    report, _ = bench(alone, "--frames", 2, *RUNTIME, "--gate", tmp_path / "gate.toml", code=code)
    assert report["waived"] == (["reference"] if code == 0 else [])


def test_a_failed_check_cannot_be_waived_and_outranks_one_that_was_not_made(bench, alone, scenes, tmp_path):
    (tmp_path / "gate.toml").write_text('waive = ["min_miou"]\nmin_miou = 1')
    options = ("--data", scenes, "--frames", 2, "--gate", tmp_path / "gate.toml", "--waive", "min_miou")
    report, _ = bench(alone, *options, *RUNTIME, code=1)
    assert missed(report) == {"reference": "unchecked", "min_miou": "failed"} and report["waived"] == []


@pytest.mark.parametrize(
    ("waiver", "outcome"),
    [
        ("slices.night.heads.lanes.min_class_iou.line", "waived"),
        ("min_class_iou.line", "waived"),
        ("min_class_iou", "waived"),
        ("min_class_iou.kerb", "unchecked"),
        ("slices.day.heads.lanes.min_class_iou.line", "unchecked"),
    ],
)
def test_a_waiver_names_one_check_or_its_key_everywhere(waiver, outcome):
    check = Check("heads.lanes.min_class_iou.line", "unchecked", "", head="lanes").in_slice("night")
    assert check.with_waivers([waiver]).outcome == outcome


def test_a_stated_latency_ratio_cannot_be_told_from_another_machine(bench, exported, few_frames, baseline, tmp_path):
    key = "max_baseline_latency_ratio"
    (tmp_path / "gate.toml").write_text(f"{key} = 1000")
    options = (exported, *few_frames, *baseline(), "--gate", tmp_path / "gate.toml")
    report, output = bench(*options, code=2)
    assert missed(report) == {key: "unchecked"} and "another machine" in output and f"--waive {key}" in output
    assert bench(*options, "--waive", key)[0]["waived"] == [key]


def test_a_saved_reference_with_its_classes_in_another_order_is_refused(alone, scenes, saved):
    head = ModelFile.read(alone).card.only_head
    labels = replace(head.labels, names=head.labels.names[::-1])
    edit_file(alone, heads={"mask": replace(head, labels=labels)})
    assert "in another order" in refusal("bench", alone, "--data", scenes / "val", "--reference", saved, *RUNTIME)


def test_a_saved_reference_of_other_pixels_is_refused(exported, own_scenes, saved):
    change_one_pixel(own_scenes / "val/synthetic-2-0001.png")
    message = refusal("bench", exported, "--data", own_scenes, "--reference", saved, *RUNTIME)
    assert "synthetic-2-0001.png was made from other pixels" in message


def test_a_baseline_on_other_pixels_under_the_same_names_never_passes(bench, alone, own_scenes, baseline):
    change_one_pixel(own_scenes / "val/synthetic-2-0000.png")
    options = ("--data", own_scenes, "--frames", 4, *RUNTIME, "--waive", "reference")
    report, output = bench(alone, *options, *baseline(), code=2)
    assert missed(report) == {"reference": "waived", "max_baseline_miou_drop_points": "unchecked"}
    assert "other pixels, under the same names" in output


def test_a_run_that_failed_is_no_baseline(exported, few_frames, baseline):
    failed = baseline(lambda report: report.update(passed=False))
    assert "did not pass, so it is no baseline" in refusal("bench", exported, *few_frames, *failed)


def test_when_a_release_adds_a_class_the_shared_ones_are_gated(bench, exported, few_frames, baseline):
    def better_sky_and_no_sign(report):
        (result,) = report["results"]
        result["labels_sha256"] = result["frames_sha256"] = "0" * 64
        accuracy = result["accuracy"]
        del accuracy["class_iou"]["sign"], accuracy["class_pixels"]["sign"]
        accuracy["class_iou"]["sky"] += 0.05

    report, output = bench(exported, *few_frames, *baseline(better_sky_and_no_sign), code=1)
    assert missed(report) == {"max_baseline_class_drop_points.sky": "failed"}
    assert "and so not compared: sign" in output


def test_a_variant_that_only_one_side_has_is_noted_and_skipped(bench, exported, few_frames, baseline, tmp_path):
    def with_int8(report):
        report["results"].append(report["results"][0] | {"variant": "int8"})

    options = ("--runtime", "openvino", "--junit", tmp_path / "r.xml")
    report, _ = bench(exported, *few_frames, *baseline(with_int8), *options)
    titles = ["openvino, fp32", "onnxruntime, int8"]
    assert list(report["not_compared"]) == titles
    assert all(any(note.startswith(f"{title} was not compared") for note in report["notes"]) for title in titles)
    assert skipped_in_junit(tmp_path / "r.xml") == {f"{title} against the baseline" for title in titles}


def test_the_reports_name_the_baseline_and_the_change_of_each_class(bench, exported, few_frames, baseline, tmp_path):
    def better_sky(report):
        accuracy = report["results"][0]["accuracy"]
        accuracy["class_iou"]["sky"] += 0.011
        accuracy["miou"] += 0.001  # It has 11 classes.

    report, output = bench(exported, *few_frames, *baseline(better_sky), "--html", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert f"baseline: {tmp_path / 'last.json'}" in output and f"Baseline: {tmp_path / 'last.json'}" in page
    assert "-1.10 on baseline" in output and "-1.10 on baseline" in page
    assert report["results"][0]["baseline_drop"]["overall"] == pytest.approx(0.001)


@pytest.mark.parametrize("moment", ["before it is loaded", "after it has run"])
def test_a_file_that_is_replaced_during_the_run_never_passes(bench, alone, few_frames, monkeypatch, moment):
    run = harness.run_in_process

    def run_and_replace(*arguments):
        if moment == "before it is loaded":
            edit_file(alone, swap_channels)
            return run(*arguments)
        outcome = run(*arguments)
        edit_file(alone, swap_channels)
        return outcome

    monkeypatch.setattr(harness, "run_in_process", run_and_replace)
    report, output = bench(alone, *few_frames, "--waive", "same file", "--waive", "runs", code=2)
    assert not report["passed"] and "was replaced during the run" in output
    assert (report["results"][0]["parity"] is None) == (moment == "before it is loaded")
