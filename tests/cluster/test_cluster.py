"""Bench, compare and predict on a real cluster give what they give on one machine."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

import ads
from ads.cluster.job import Fingerprint
from tests.cluster.dask_cluster import running_cluster
from tests.helpers import edit_file, refusal, snapshot, spoil_scores, swap_channels

TIMED = {"latency_ms", "load_ms", "first_frame_ms", "cpu_ms", "peak_memory_mb", "latency_ratio"}

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def broken(exported, tmp_path_factory):
    folder = shutil.copytree(exported, tmp_path_factory.mktemp("broken") / "out")
    edit_file(folder / "fp32.onnx", swap_channels)
    return folder


def untimed(value):
    if isinstance(value, dict):
        return {key: untimed(each) for key, each in value.items() if key not in TIMED}
    if isinstance(value, list):
        return [untimed(each) for each in value if "latency" not in str(isinstance(each, dict) and each.get("name"))]
    return value


def as_json(report):
    return untimed(json.loads(msgspec.json.encode(report)))


@slow
def test_a_bench_equals_the_local_one_though_a_worker_is_killed(cluster, exported, broken, scenes, tmp_path):
    options = {"data": scenes, "split": "train", "reference": exported, "runtime": ["onnxruntime", "openvino"]}
    cluster.add_workers("doomed")

    def kill_midway(stage, done):
        if stage == "Scoring on the cluster" and done > 0 and "doomed" in cluster.workers:
            cluster.kill("doomed")

    on_cluster = {"cluster": cluster.address, "time_on": "one", "html": tmp_path / "a.html", "progress": kill_midway}
    report = ads.bench_model(broken, **options, **on_cluster)
    assert as_json(report) == as_json(ads.bench_model(broken, **options)) and "doomed" not in cluster.workers
    assert report.exit_code == 1 and report.results[0].frames == 32 and "swapped" in report.results[0].cause
    assert "<img" in (tmp_path / "a.html").read_text()


@slow
def test_a_comparison_and_predictions_equal_the_local_ones(cluster, exported, broken, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(scenes)
    there = ads.compare_models([exported, broken], data=".", split="train", cluster=cluster.address, time_on="two")
    assert as_json(there) == as_json(ads.compare_models([exported, broken], data=".", split="train"))
    assert there.heads["mask"].changes[there.models[1].name].lost.frames > 8
    outputs = []
    for name, address in (("here", None), ("there", cluster.address)):
        ads.predict_frames(exported, "train", [tmp_path / name, tmp_path / name / "a.jsonl"], cluster=address)
        outputs.append({path.name: content for path, content in snapshot(tmp_path / name).items()})
    assert outputs[0] == outputs[1] and len(outputs[0]) == 33


@slow
def test_an_interrupted_run_goes_on_from_its_finished_shares(cluster, exported, broken, scenes, tmp_path):
    options = {"data": scenes, "split": "train", "reference": broken, "runtime": "onnxruntime"}

    def interrupt(stage, done):
        if stage == "Scoring on the cluster" and done == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ads.bench_model(exported, **options, cluster=cluster.address, resume=tmp_path, progress=interrupt)
    kept, damaged = tmp_path.iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-9])
    written = kept.stat().st_mtime_ns
    report = ads.bench_model(exported, **options, cluster=cluster.address, resume=tmp_path)
    assert as_json(report) == as_json(ads.bench_model(exported, **options))
    assert kept.stat().st_mtime_ns == written and len(list(tmp_path.iterdir())) == 4


@slow
def test_shares_are_not_resumed_against_other_answers_without_a_manifest(cluster, exported, scenes, tmp_path):
    saved = tmp_path / "saved"
    options = {"data": scenes, "runtime": "onnxruntime"}
    ads.bench_model(exported, **options, save_reference=saved)
    (saved / "reference.json").unlink()  # The first release wrote none.
    on_cluster = {"reference": saved, "cluster": cluster.address, "resume": tmp_path / "kept"}
    assert ads.bench_model(exported, **options, **on_cluster).passed
    first, *_, last = sorted(saved.glob("*.png.png"))
    shutil.copy(last, first)
    report = ads.bench_model(exported, **options, **on_cluster)
    assert report.exit_code == 1 and as_json(report) == as_json(ads.bench_model(exported, **options, reference=saved))


@slow
def test_scores_that_are_not_finite_fail_the_gate(cluster, own_export, exported, scenes):
    edit_file(own_export / "fp32.onnx", spoil_scores)
    assert (
        ads.bench_model(
            own_export, data=scenes, reference=exported, runtime="openvino", cluster=cluster.address
        ).exit_code
        == 1
    )


@slow
@pytest.mark.parametrize(
    ("changed", "cause"),
    [("label", "frames or labels from"), ("count", "finds 15 frames"), ("file", "fp32.onnx differs")],
)
def test_a_worker_that_sees_something_else_is_refused(cluster, own_export, own_scenes, monkeypatch, changed, cause):
    """Each change comes after the client has looked, and before any worker does."""
    first, *_, last = sorted((own_scenes / "valannot").iterdir())
    looked = Fingerprint.of

    def look_and_change(frames, share):
        fingerprint = looked(frames, share)
        if share.indices[0] == 0 and changed == "label":
            shutil.copy(last, first)
        elif share.indices[0] == 0 and changed == "file":
            edit_file(own_export / "fp32.onnx", swap_channels)
        elif share.indices[0] == 0:
            first.unlink()
            (own_scenes / "val" / first.name).unlink()
        return fingerprint

    monkeypatch.setattr(Fingerprint, "of", look_and_change)
    options = (
        "--data",
        own_scenes,
        "--runtime",
        "onnxruntime",
        "--reference",
        own_export,
        "--cluster",
        cluster.address,
    )
    message = refusal("bench", own_export, *options)
    assert cause in message and "refused" in message


@slow
def test_a_worker_with_other_code_is_refused(cluster, exported, scenes, tmp_path):
    package = shutil.copytree(Path(ads.__file__).parent, tmp_path / "ads", ignore=shutil.ignore_patterns("*.pyc"))
    (package / "added.py").write_text("")
    cluster.add_workers("other", environment={"PYTHONPATH": str(tmp_path)})
    try:
        message = refusal("predict", exported, scenes / "val", "-o", "-", "--cluster", cluster.address)
    finally:
        cluster.kill("other")
    assert "The worker other is refused. It has ads" in message


def test_the_options_of_a_cluster_need_one(exported, tmp_path):
    assert "Add --cluster" in refusal("bench", exported, "--resume", tmp_path)
    assert "--save-reference" in refusal("bench", exported, "--cluster", "x", "--save-reference", tmp_path)
    assert "TLS__CA_FILE" in refusal("bench", exported, "--cluster", "tls://127.0.0.1:1")
    assert "Cannot connect" in refusal("bench", exported, "--cluster", "nonsense://127.0.0.1:1")


@slow
def test_a_detectors_bench_and_comparison_equal_the_local_ones(cluster, sample_folders, scenes):
    folder = sample_folders / "detector"
    options = {"data": scenes / "val", "runtime": "onnxruntime", "score_threshold": 0.45}
    for call, models in ((ads.bench_model, folder), (ads.compare_models, [folder, folder / "int8.onnx"])):
        there = as_json(call(models, **options, cluster=cluster.address))
        here = as_json(call(models, **options))
        for verdict in ("passed", "exit_code", "verdict"):  # A comparison's depends on its times.
            there[verdict] = here.setdefault(verdict, None)
        assert there == here
