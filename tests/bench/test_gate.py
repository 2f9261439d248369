import json
from dataclasses import replace

import numpy as np
import pytest

from ads import InputError
from ads.bench.baseline import Baseline
from ads.bench.gate_file import GatedHead, GateFile, Scope
from ads.bench.report import Report, Result, read_report
from ads.bench.resources import check_deadlines, check_resources
from ads.datasets.known import CAMVID
from ads.datasets.sources import open_frames
from ads.heads.mask.accuracy import IOU, MaskAccuracy
from ads.heads.mask.result import Segmentation
from ads.heads.parity import ParityTally
from ads.heads.registry import heads_of
from ads.measure.budget import cost_of
from ads.measure.evaluate import WHOLE_SET
from ads.measure.figures import Objects
from ads.measure.head_checks import check_accuracy, check_against_reference
from ads.measure.latency import summarise
from ads.measure.limits import BASELINE, default_limits
from ads.measure.timing import Deadlines
from ads.models import checkpoint
from ads.spec.frame import Input, Size
from ads.spec.labels import Labels
from ads.spec.origin import Budget
from ads.spec.precision import FP32, PRECISIONS
from tests.helpers import EXAMPLES, edit_constant, edit_file, mask_model_card, normalised, problems, refusal

NAMES = ("road", "car", "traffic light")
MACHINE = {"processor": "a", "features": ["avx2"], "cores": 2, "architecture": "x86_64"}


def scores(road=0.9, car=0.5, car_pixels=10_000):
    ious = dict(zip(NAMES, (road, car, None), strict=True))
    pixels = dict(zip(NAMES, (90_000, car_pixels, 0), strict=True))
    return MaskAccuracy(
        miou=(road + car) / 2, pixel_accuracy=0.95, mean_class_accuracy=0.8, class_iou=ious, class_pixels=pixels
    )


def parity(wrong):
    """Of 100,000 pixels, 1,000 are car, and so many of those become road."""
    reference, tally = np.uint8(np.arange(100_000) < 1000), ParityTally(NAMES)
    tally.add("frame", 0, tally.count(reference, np.where(np.arange(100_000) < wrong, np.uint8(0), reference)))
    return tally.result()


SOUND = Result("openvino", "fp32", "f", "", frames=20, frames_sha256="x", accuracy=scores(), parity=parity(0))
SOUND = replace(SOUND, latency_ms=summarise(range(1, 21)), load_ms=50, first_frame_ms=30, cpu_ms=20, peak_memory_mb=100)
SOUND = replace(SOUND, objects=Objects({}, {}, {}, [], 0, [], sure_margin=0, min_area=0, changed_margin=None))


def gated(names):
    return {"mask": GatedHead("mask", IOU, names, names)}


DEFAULTS = GateFile(Scope(gated(NAMES)))
HEAD = heads_of(mask_model_card(Labels(NAMES, ((0, 0, 0),) * 3), Input(Size(400, 250))))["mask"]
SCORING = HEAD.scoring(FP32)


def read(tmp_path, text):
    (tmp_path / "gate.toml").write_bytes(text.encode())
    return GateFile.read(tmp_path / "gate.toml", gated(NAMES))


def head_limits(file, variant="fp32", budget=None):
    return file.head_limits("mask", variant, default_limits(HEAD.scoring(PRECISIONS[variant]), budget))


def check(result, file):
    """The checks of the head and those of the run."""
    limits = head_limits(file)
    return [
        *check_against_reference(result, SCORING, limits),
        *check_accuracy(result, IOU, limits),
        *check_resources(result, file.run_limits("fp32")),
        *check_deadlines(result.deadlines, file.run_limits("fp32")),
    ]


def baseline_of(result, machine=MACHINE):
    report = Report(passed=True, data="", reference="", notes=[], skipped={}, environment=MACHINE, results=[result])
    return Baseline("last.json", None, report, machine)


def against(baseline, result, file=DEFAULTS):
    """The checks of accuracy against a baseline, and the notes."""
    limits = head_limits(file)
    drop = baseline.drop(result, "mask", WHOLE_SET, result, limits.budget(IOU, BASELINE))
    return baseline.check_accuracy(replace(result, baseline_drop=drop), "mask", IOU, limits)


def missed(checks):
    return {check.name: check.outcome for check in checks if check.outcome != "passed"}


@pytest.mark.parametrize(
    ("key", "fits", "misses"),
    [
        ("min_agreement", 0.9999, 0.99991),
        ("min_frame_agreement", 0.9999, 0.99991),
        ("min_class_agreement.car", 0.99, 0.991),
        ("min_miou", 0.7, 0.71),
        ("min_pixel_accuracy", 0.95, 0.96),
        ("min_class_iou.car", 0.5, 0.51),
        ("max_miou_drop_points", 0.5, 0.49),
        ("max_class_drop_points.car", 1, 0.99),
        ("max_p50_ms", 10, 9.9),
        ("max_p90_ms", 18, 17.9),
        ("max_latency_ms", 20, 19.9),
        ("max_first_frame_ms", 30, 29),
        ("max_load_ms", 50, 49),
        ("max_cpu_ms", 20, 19),
        ("max_memory_mb", 100, 99),
        ("max_missed_deadlines", 3, 2),
    ],
)
def test_each_limit_holds_at_its_edge(tmp_path, key, fits, misses):
    drop = cost_of(scores(car=0.51), scores(), Budget())
    result = replace(SOUND, parity=parity(10), accuracy_drop=drop, deadlines=Deadlines(30, 400, 3))
    for limit, expected in ((fits, {}), (misses, {key: "failed"})):
        file = read(tmp_path, f"[fp32]\n{key} = {limit}\n[int8]\nmin_miou = 1")
        assert missed(check(result, file)) == expected


@pytest.mark.parametrize(
    ("line", "lacks"),
    [
        ("min_agreement = 0.9", {"parity": None}),
        ("min_miou = 0.1", {"accuracy": None}),
        ("max_miou_drop_points = 1", {}),
        ("max_p99_ms = 100", {}),
        ("max_missed_deadlines = 5", {}),
        ('min_class_iou."traffic light" = 0.1', {}),
        ('min_class_agreement."traffic light" = 0.1', {}),
    ],
)
def test_a_limit_that_cannot_be_checked_never_passes(tmp_path, line, lacks):
    checks = check(replace(SOUND, **lacks), read(tmp_path, line))
    assert list(missed(checks).values()) == ["unchecked"]


def test_a_limit_for_every_class_replaces_the_exports_own_budget(tmp_path):
    file = read(tmp_path, "max_class_drop_points.road = 3\n[int8]\nmax_class_drop_points = 0.5")
    limits = head_limits(file, "int8", Budget(classes={"car": 0.1}))
    assert limits.values["max_class_drop_points"] == {"road": 3, "*": 0.5}


def test_a_class_that_the_reference_never_predicts_may_not_appear():
    tally = ParityTally(NAMES)
    tally.add("frame", 0, tally.count(np.uint8([0, 1] * 10**5), np.uint8([2] * 100 + [0, 1] * (10**5 - 50))))
    checks = check(replace(SOUND, parity=tally.result()), DEFAULTS)
    assert missed(checks) == {"min_class_agreement.traffic light": "failed"}


def test_a_gate_file_as_people_type_it(tmp_path):
    messy = read(
        tmp_path, "\ufeff# ours\r\n\r\n[INT8]\r\nMin-MIoU = 0.5\r\n[INT8.min_class_iou]\r\nTraffic_Light = 0.2\r\n"
    )
    assert messy == read(tmp_path, '[int8]\nmin_miou = 0.5\nmin_class_iou = { "traffic light" = 0.2 }')
    example = GateFile.read(EXAMPLES / "gate.toml", gated(CAMVID.labels.names))
    assert example.run_limits("int8").values["max_p99_ms"] == 50
    assert head_limits(example, "int8").values["max_class_drop_points"] == {"*": 2, "pedestrian": 1.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("min_mIoUU = 0.5", "Did you mean 'min_miou'"),
        ("min_ap = 0.5", "no variant, or limit for segmentation"),
        ("max_miou_drop = 0.01", "Did you mean 'max_miou_drop_points'"),
        ("[int9]\nmin_miou = 0.5", "Did you mean 'int8'"),
        ("min_class_iou.cars = 0.5", "Did you mean 'car'"),
        ("", "sets no limit"),
        ("min_miou = 55", "a fraction"),
        ('max_p99_ms = "30 ms"', "no quotes or unit"),
        ("max_p99_ms = nan", "a number"),
        ("min_miou = 0,5", "not TOML.*line 1"),
        ("min_miou = 0.5\nMIN_MIOU = 0.1", "twice"),
    ],
)
def test_a_slip_in_a_gate_file_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"gate\.toml.*{cause}"):
        read(tmp_path, text)


def test_near_ties_are_relative_to_how_far_classes_usually_lie_apart():
    logits = np.zeros((3, 1, 8), np.float32)
    logits[2], logits[0, 0, 1], logits[1, 0, 2] = 6, 5.999, 5.9
    for scale in (1, 0.1):
        shares = np.exp(scale * logits)
        result = Segmentation(np.full((1, 8), 2, np.uint8), HEAD.labels, probabilities=shares / shares.sum(0))
        assert SCORING.answer(result, with_ties=True).runner_up[0].tolist() == [255, 0, *[255] * 6]


def test_near_ties_are_forgiven_unless_the_file_says_otherwise(tmp_path):
    result = replace(SOUND, parity=parity(200), parity_beyond_ties=parity(0))
    assert not missed(check(result, DEFAULTS))
    strict = read(tmp_path, "forgive_near_ties = false")
    assert missed(check(result, strict)).keys() == {"min_agreement", "min_class_agreement.car"}


@pytest.mark.parametrize(
    ("change", "machine", "expected"),
    [
        ({"accuracy": scores(car=0.49)}, {}, {}),
        ({"accuracy": scores(road=0.93, car=0.47)}, {}, {"max_baseline_class_drop_points.car": "failed"}),
        ({"accuracy": scores(0.885, 0.485)}, {}, {"max_baseline_miou_drop_points": "failed"}),
        ({"frames_sha256": "y"}, {}, {"max_baseline_miou_drop_points": "unchecked"}),
        ({"latency_ms": summarise([13])}, {}, {"max_baseline_latency_ratio": "failed"}),
        ({"latency_ms": summarise([13])}, {"processor": "b"}, {}),
    ],
)
def test_against_a_baseline(change, machine, expected):
    baseline = baseline_of(SOUND, MACHINE | machine)
    result = replace(SOUND, **change)
    accuracy_checks, _ = against(baseline, result)
    latency_checks, notes = baseline.check_latency(result, DEFAULTS.run_limits("fp32"))
    assert missed(accuracy_checks + latency_checks) == expected
    assert any("another machine" in note for note in notes) == bool(machine)


@pytest.mark.parametrize(("limit", "expected"), [(11, {}), (9, {"max_baseline_class_drop_points.car": "failed"})])
def test_a_rare_class_is_held_to_its_own_limit_and_the_mean_drops_by_the_difference_of_the_two(
    tmp_path, limit, expected
):
    """Car loses 10 points and road 0.5, so the mIoU falls from 0.7 to 0.6475."""
    baseline = baseline_of(replace(SOUND, accuracy=scores(car_pixels=100)))
    result = replace(SOUND, accuracy=scores(road=0.895, car=0.4, car_pixels=100))
    checks, _ = against(baseline, result, read(tmp_path, f"max_baseline_class_drop_points.car = {limit}"))
    assert checks[0].message.startswith("mIoU drops by 5.25 points")
    assert missed(checks) == {"max_baseline_miou_drop_points": "failed", **expected}


def test_the_report_counts_the_pixels_that_differ_only_by_a_near_tie(bench, own_export, trained, scenes, tmp_path):
    """A nudge to the biases flips only pixels whose two best classes were within the nudge of each other."""
    nudge = np.float32(0.004 * (np.arange(11) % 2))
    edit_file(
        own_export / "fp32.onnx", lambda graph: edit_constant(graph, lambda each: each.shape == (11,), nudge.__add__)
    )
    bench(own_export, "--data", scenes, "--split", "train", "--runtime", "onnxruntime")
    source, frames = checkpoint.load(trained), [sample.frame_bgr for sample in open_frames(scenes, "train")]
    logits = source.network(normalised(frames, source.card)).detach().numpy()
    flipped = logits.argmax(1) != (logits + nudge[:, None, None]).argmax(1)
    assert flipped.sum() >= 6
    (result,) = read_report(tmp_path / "report.json")[0].results
    assert result.near_ties == pytest.approx(flipped.mean(), rel=0.25)


def test_a_report_is_the_next_runs_baseline(bench, exported, scenes, saved, tmp_path):
    options = (exported, "--data", scenes, "--reference", saved, "--runtime", "onnxruntime")
    last, _ = bench(*options)
    last["results"][0]["accuracy"]["class_iou"]["road"] += 0.05
    last["environment"]["processor"] = "another"
    (tmp_path / "last.json").write_text(json.dumps(last))
    report, output = bench(*options, "--baseline", tmp_path / "last.json", code=1)
    assert "road IoU drops by 5.00 points against the baseline, over its budget of 2" in problems(report["results"][0])
    assert "Latency was not compared" in output
    assert "name one file" in refusal(
        "bench", *options, "--baseline", tmp_path / "last.json", "--json", tmp_path / "last.json"
    )


def test_a_gate_that_asks_for_what_is_not_there_exits_with_2(real_processes, bench, own_export, tmp_path):
    (own_export / "reference.safetensors").unlink()
    (tmp_path / "gate.toml").write_text("max_baseline_latency_ratio = 1.1\n" + (EXAMPLES / "gate.toml").read_text())
    _, output = bench(own_export, "--frames", 2, "--runtime", "onnxruntime", "--gate", tmp_path / "gate.toml", code=2)
    assert "give --baseline" in output
    assert "has no int8.onnx" in output and "min_agreement cannot be checked: there is no reference" in output
