"""A model with several heads, through every stage. PyTorch itself is the oracle."""

import json
import pickle
import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import onnx
import pytest
import torch
from sklearn.metrics import jaccard_score

import ads
from ads.datasets.label_choice import model_labels
from ads.datasets.sources import open_frames
from ads.heads.mask.settings import mask_card
from ads.measure.workload import DataChoice, open_workload
from tests.heads import road
from tests.helpers import ONNX_RUNTIMES, ads_command, edit_constant, edit_file, refusal


def assert_masks_are_pytorchs(model, network, frames):
    results = [model.predict(frame_bgr) for frame_bgr in frames]
    for head, output, classes in (("drivable", "area", road.AREAS), ("lanes", "lines", road.LANES)):
        expected = road.masks_of(network, frames, output)
        assert len(np.unique(expected)) == len(classes)
        assert np.mean(np.array([result[head].mask for result in results]) == expected) >= 0.9999


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("source", ["from_onnx", "from_torch"])
def test_each_mask_is_the_sources(request, source, runtime, network, frames):
    with ads.load(request.getfixturevalue(source), runtime) as model:
        assert_masks_are_pytorchs(model, network, frames)


def test_a_pytorch_runtime_gives_every_head_too(from_torch, network, frames):
    with ads.load(from_torch, "torch", factory="tests.heads.road:Road") as model:
        assert_masks_are_pytorchs(model, network, frames)


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_boxes_beside_masks_are_the_sources(from_torch, runtime, network, frames):
    with torch.no_grad():
        outputs = network(road.pixels_of(frames[:1]))
    places, class_ids = np.nonzero(outputs["confidences"][0].numpy() > 0.6)  # Its cells do not overlap.
    order = np.argsort(-outputs["confidences"][0].numpy()[places, class_ids])
    with ads.load(from_torch, runtime) as model:
        result = model.predict(frames[0])
    assert len(order) > 3 and result["objects"].class_ids.tolist() == class_ids[order].tolist()
    np.testing.assert_allclose(result.boxes, outputs["corners"][0].numpy()[places[order]], atol=1e-3)


def test_the_graph_runs_the_network_once_and_names_its_tensors_by_head(from_torch):
    graph = onnx.load(from_torch / "fp32.onnx").graph
    assert sum(node.op_type == "Conv" for node in graph.node) == 6
    assert [value.name for value in graph.input] == ["frame", "objects.score_threshold"]
    assert {"drivable.mask", "lanes.mask", "lanes.finite", "objects.boxes"} <= {value.name for value in graph.output}


def test_a_member_needs_no_name_where_one_head_has_it(from_torch, frames):
    with ads.load(from_torch) as model:
        result = pickle.loads(pickle.dumps(model.predict(frames[0])))
    assert list(result) == ["drivable", "lanes", "objects"] and result.boxes is result["objects"].boxes
    assert {region.class_name for region in result["drivable"].regions()} == {"other lane"}
    with pytest.raises(AttributeError, match=r"drivable and lanes each have 'mask'.*result\['drivable'\].mask"):
        _ = result.mask
    with pytest.raises(ads.InputError, match="It has: drivable, lanes, objects"):
        result["lane"]


def test_a_stream_draws_every_head(from_onnx, frames):
    with ads.load(from_onnx) as model:
        result = list(model.stream(frames[:2]))[1]
    assert result.frame_index == result["lanes"].frame_index == 1
    colours = [np.array(result[head].labels.colours_rgb)[:, ::-1] for head in result]
    expected = np.where(result["lanes"].mask[..., None], colours[1][1], colours[0][result["drivable"].mask])
    np.testing.assert_array_equal(result.draw(opacity=1, legend=False), expected)
    assert len(np.unique(np.concatenate(colours), axis=0)) == 5


def test_predict_writes_each_head(from_torch, team, network, frames, tmp_path):
    images = team / "area/images"
    ads_command("predict", from_torch, images, "--masks", "-o", tmp_path / "masks", "-o", tmp_path / "all.jsonl")
    for head, output in (("drivable", "area"), ("lanes", "lines")):
        written = cv2.imread(str(tmp_path / "masks" / head / "3.png"), cv2.IMREAD_UNCHANGED)
        assert np.mean(written == road.masks_of(network, frames[3:4], output)) >= 0.999
    record = json.loads((tmp_path / "all.jsonl").read_text().splitlines()[0])["heads"]
    assert record["lanes"]["regions"][0]["class_name"] == "line" and record["objects"]["boxes"][0]["score"] > 0.6
    assert "Write a folder" in refusal("predict", from_torch, images / "0.png", "--masks", "-o", tmp_path / "one.png")


def test_each_head_is_scored_on_its_own_dataset_in_one_pass(from_onnx, team, network, frames):
    report = ads.bench_model(from_onnx, describe=team / "labelled.toml", runtime="openvino")
    (result,) = report.results
    assert report.passed and result.frames == len(frames) and result.accuracy is None
    for head, output in (("drivable", "area"), ("lanes", "lines")):
        masks = road.masks_of(network, frames, output)
        expected = jaccard_score(np.roll(masks, 1, axis=2).ravel(), masks.ravel(), average="macro")
        assert result.heads[head].accuracy.miou == pytest.approx(expected, abs=1e-3) and expected < 0.95


def test_datasets_with_other_frames_each_score_their_own_head(from_onnx, team, tmp_path):
    team = shutil.copytree(team, tmp_path / "team")
    for part in ("images", "masks"):  # This name now stands for another frame in each dataset.
        (team / "lines" / part / "1.png").replace(team / "lines" / part / "0.png")
    (result,) = ads.bench_model(from_onnx, describe=team / "labelled.toml", runtime="onnxruntime").results
    labelled = [sum(result.heads[head].accuracy.class_pixels.values()) for head in ("drivable", "lanes")]
    assert result.frames == 9 and labelled == [8 * road.WIDTH * road.HEIGHT, 7 * road.WIDTH * road.HEIGHT]


def test_a_shared_dataset_scores_the_head_that_has_its_classes(from_onnx, team, scenes):
    report = ads.bench_model(from_onnx, data=team / "lines", runtime="onnxruntime")
    heads = report.results[0].heads
    assert heads["drivable"].accuracy is None and list(heads["lanes"].accuracy.class_iou) == road.LANES
    assert any("drivable has no labels" in note for note in report.notes)
    assert "head lanes: The model's classes" in refusal("bench", from_onnx, "--data", scenes)


def test_shared_frames_run_beside_the_heads_own_and_each_dataset_gets_its_share(from_onnx, team, scenes):
    options = {"describe": team / "labelled.toml", "runtime": "onnxruntime", "data": scenes / "train"}
    assert ads.bench_model(from_onnx, **options).results[0].frames == 8 + 32
    (result,) = ads.bench_model(from_onnx, frames=8, **options).results
    assert (
        result.frames == 8 and sum(result.heads["lanes"].accuracy.class_pixels.values()) == 4 * road.WIDTH * road.HEIGHT
    )


def test_labels_that_two_heads_could_take_are_refused(team):
    head = mask_card(model_labels(tuple(road.LANES)))
    with pytest.raises(ads.InputError, match="may be those of left or of right"):
        open_workload(
            {"left": head, "right": head}, DataChoice(team / "lines"), lambda path, _: open_frames(path), None
        )


def test_a_fault_in_the_second_head_alone_fails_the_gate_and_is_named(from_onnx, team, tmp_path):
    broken = shutil.copytree(from_onnx, tmp_path / "out")
    shift = np.float32([0, 0.3])
    edit_file(broken / "fp32.onnx", lambda graph: edit_constant(graph, lambda each: each.shape == (2,), shift.__add__))
    reports = ["--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml", "--html", tmp_path / "r.html"]
    output = ads_command("bench", broken, "--data", team / "area", "--runtime", "openvino", *reports, code=1).stdout
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    failed = [check for check in result["checks"] if check["outcome"] != "passed"]
    assert {"heads.lanes.min_agreement", "self-test"} <= {check["name"] for check in failed}
    assert all("head lanes" in check["message"] and "drivable" not in check["message"] for check in failed)
    assert (
        result["heads"]["drivable"]["parity"]["agreement"] >= 0.9999 > result["heads"]["lanes"]["parity"]["agreement"]
    )
    assert "lines gets the same input and gives another output" in result["cause"] and "lanes: parity" in output
    assert (
        ElementTree.parse(tmp_path / "r.xml").find("*/testcase[@name='heads.lanes.min_agreement']/failure") is not None
    )
    assert "lanes: Worst frames" in (tmp_path / "r.html").read_text()
    with pytest.raises(ads.SelfTestError, match="head lanes"):
        ads.load(broken)


def test_a_heads_limit_wins_over_the_variants_and_the_tops(from_onnx, team, tmp_path):
    def failed(gate):
        (tmp_path / "gate.toml").write_text(gate)
        options = {"describe": team / "labelled.toml", "runtime": "onnxruntime", "gate": tmp_path / "gate.toml"}
        checks = ads.bench_model(from_onnx, **options).results[0].checks
        return {check.name for check in checks if check.outcome != "passed"}

    assert failed("[fp32]\nmin_miou = 1\n[heads.lanes]\nmin_miou = 0.1") == {"heads.drivable.min_miou"}
    assert failed("min_class_iou.line = 1") == {"heads.lanes.min_class_iou.line"}
    assert failed("[heads.lanes]\nmin_miou = 0\n[heads.lanes.fp32]\nmin_miou = 1") == {"heads.lanes.min_miou"}
    with pytest.raises(ads.InputError, match=r"'lane' is no head of the model.*drivable, lanes"):
        failed("[heads.lane]\nmin_miou = 0.5")
    with pytest.raises(ads.InputError, match="'max_p50_ms' is no variant, or limit of one head"):
        failed("[heads.lanes]\nmax_p50_ms = 5")


def test_a_saved_reference_and_a_baseline_hold_each_head(from_onnx, team, tmp_path):
    options = {"describe": team / "labelled.toml", "runtime": "onnxruntime"}
    ads.bench_model(from_onnx, save_reference=tmp_path / "saved", json=tmp_path / "last.json", **options)
    last = json.loads((tmp_path / "last.json").read_text())
    last["results"][0]["heads"]["lanes"]["accuracy"]["class_iou"]["line"] += 0.03
    last["environment"]["processor"] = "another"
    (tmp_path / "last.json").write_text(json.dumps(last))
    alone = shutil.copy(from_onnx / "fp32.onnx", tmp_path)
    report = ads.bench_model(alone, reference=tmp_path / "saved", baseline=tmp_path / "last.json", **options)
    assert report.results[0].heads["lanes"].parity.agreement >= 0.9999
    assert any("head lanes: line IoU drops by 3.00 points against the baseline" in each for each in report.reasons())
    assert not any("drivable" in each for each in report.reasons())
    last["results"][0]["heads"]["kerbs"] = last["results"][0]["heads"].pop("lanes")
    (tmp_path / "last.json").write_text(json.dumps(last))
    report = ads.bench_model(alone, reference=tmp_path / "saved", baseline=tmp_path / "last.json", **options)
    assert report.exit_code == 2 and "has the head kerbs, and this model has not" in report.reasons()[0]


def test_of_two_heads_only_the_one_that_is_gone_is_named(from_onnx, team, tmp_path):
    options = {"runtime": "onnxruntime", "frames": 2}
    ads.bench_model(from_onnx, json=tmp_path / "last.json", **options)
    (tmp_path / "one.toml").write_text(road.MASKS.partition("[heads.lanes]")[0])
    ads.export_model(team / "road.onnx", tmp_path / "one", describe=tmp_path / "one.toml")
    report = ads.bench_model(tmp_path / "one", baseline=tmp_path / "last.json", **options)
    assert "has the head lanes, and this model has not" in " ".join(report.reasons())


def test_int8_judges_each_head_by_its_own_labels_and_budget(from_torch, team):
    (_, _, int8) = ads.model_info(from_torch)
    heads = int8.card.quantisation.heads
    assert [head.judged_against for head in heads.values()] == ["labels", "fp32", "fp32"]
    assert [head.budget.overall for head in heads.values()] == [0.05, 0.05, 0.3]
    assert set(int8.card.quantisation.float_layers) == {"model.area", "model.lines", "model.objects"}
    report = ads.bench_model(from_torch, data=team / "area", runtime="onnxruntime", waive="enough_frames")
    assert report.passed and [result.variant for result in report.results] == ["fp32", "fp16", "int8"]


def test_int8_is_refused_for_the_head_that_misses_its_budget(team, tmp_path):
    budgets = road.MASKS.replace('"area"', '"area"\nmax_miou_drop = 100\nmax_class_drop = 100')
    ads.export_model(team / "road.onnx", tmp_path / "plain", describe=team / "masks.toml")
    labels = tmp_path / "exact"  # The float network's own masks, on which any rounding loses.
    shutil.copytree(team / "lines/images", labels / "images")
    ads.predict_frames(tmp_path / "plain", labels / "images", tmp_path / "predicted", masks=True)
    (tmp_path / "predicted/lanes").rename(labels / "masks")
    (tmp_path / "road.toml").write_text(budgets + 'data = "exact"\nmax_miou_drop = 0\n')
    int8 = {"int8": True, "max_float_share": 0, "waive": "enough_frames"}
    with pytest.raises(ads.VariantRefusedError, match="head lanes: mIoU drops") as raised:
        ads.export_model(team / "road.onnx", tmp_path / "out", describe=tmp_path / "road.toml", **int8)
    assert "drivable" not in str(raised.value) and list(raised.value.exported) == ["fp32"]


def test_the_tuner_rewrites_the_tail_of_each_mask(from_onnx, network, frames, tmp_path, monkeypatch):
    monkeypatch.setattr("ads.export.tune.search._COMPARISON_S", 0)
    monkeypatch.setattr("ads.measure.timing._TURN_S", 1e-6)
    monkeypatch.setattr("ads.export.tune.search.Comparison.candidate_wins", True)
    tuned = ads.export_model(from_onnx, tmp_path, tune=True, runtime="openvino")["fp32"]
    assert not any(node.op_type == "Resize" for node in onnx.load(tuned).graph.node)
    with ads.load(tuned, "openvino") as model:
        assert {"drivable.tail", "lanes.tail"} == model.card.tuning.choices.keys()
        assert_masks_are_pytorchs(model, network, frames)
