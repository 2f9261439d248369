"""The default gate's two figures: the planted faults that it catches, and the sound runs that it passes.

`ADS_EXPORTS` names a folder in which the exports are kept and reused. `ADS_DETECTOR` is `darknet` or `yolox`, and
`ADS_RUNS` may hold other trainings. `ADS_FAULTS` chooses faults, with spaces between
them, as `HEAD.KIND[.VARIANT][=SIZE,SIZE...]`. tests/faults/kinds.py has the kinds and the units of their sizes:

    ADS_FAULTS="mask.lost_in_two_frames.int8=0.002,0.001 boxes.shifted" pytest benchmarks/test_faults.py -k planted -s
"""

import os
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

import ads
from ads.bench import harness
from benchmarks.subjects import trained_path
from tests.conftest import run_job_here
from tests.faults import adapter
from tests.faults.editor import frame_size_of
from tests.faults.footage import read_video, spread, write_camvid, write_clip, write_coco, write_frames
from tests.faults.kinds import KINDS, NothingToSpoilError
from tests.faults.trial import Trial
from tests.helpers import ONNX_RUNTIMES, real_data

FRAMES = 20
DETECTOR = os.environ.get("ADS_DETECTOR", "darknet")
VARIANTS = ("fp32", "fp16", "int8")

_FIRST_VIDEO_FRAME = 110  # From here a car is near enough for both models to be sure of it.
_SOUND_DATA = {
    "lite": ("camvid val", "camvid test", "VOC2012 frames", "bdd100k frames", "coco frames", "video"),
    DETECTOR: ("coco val", "camvid frames", "VOC2012 frames", "bdd100k frames", "video"),
    "deeplabv3plus": ("camvid val", "camvid test", "bdd100k frames"),
    "segnet-slim": ("camvid val", "camvid test", "video"),
}
_FRAME_FOLDERS = {"camvid": "test", "VOC2012": "JPEGImages", "bdd100k": "images/val", "coco": "val2017"}


@pytest.fixture(autouse=True)
def bench_in_this_process(monkeypatch):
    monkeypatch.setattr(harness, "run_in_process", run_job_here)


@pytest.fixture(scope="module")
def export_of(tmp_path_factory):
    """`export_of(name)` gives a model's export folder, and makes it if it is not there."""
    root = Path(os.environ.get("ADS_EXPORTS") or tmp_path_factory.mktemp("exports"))

    def get(name):
        if not (root / name / "fp32.onnx").exists():
            _export(name, root / name)
        return root / name

    return get


def _export(name, folder):
    if name == "darknet":
        files = real_data("darknet")
        source = files / "yolo-fastest-1.1.cfg"
        options = {"weights": source.with_suffix(".weights"), "labels": files / "coco.names", "data": real_data("coco")}
    elif name == "yolox":
        source = real_data("yolox") / "yolox_nano.onnx"
        options = {"decoder": "yolox", "labels": "coco", "data": real_data("coco")}
    else:
        source = trained_path(name.removesuffix("-scores"))
        options = {"scores": name.endswith("-scores"), "data": real_data("camvid")}
    ads.export_model(source, folder, fp16=True, int8=True, **options)


def _frame_paths(dataset):
    return spread(sorted((real_data(dataset) / _FRAME_FOLDERS[dataset]).glob("*.jpg")), FRAMES)


def _video_frames():
    return read_video(real_data("video") / "solidWhiteRight.mp4", _FIRST_VIDEO_FRAME, FRAMES)


@dataclass(frozen=True)
class Case:
    head: str
    kind: str
    variant: str
    has_labels: bool
    runtime: str
    size: float | None = None

    @property
    def model(self):
        if self.head == "boxes":
            return DETECTOR
        return "lite-scores" if self.kind == "scaled_scores" else "lite"

    def __str__(self):
        size = "" if self.size is None else f"={self.size:g}"
        labels = "with" if self.has_labels else "without"
        return f"{self.head}.{self.kind}.{self.variant}{size} ({self.runtime}, {labels} labels)"


def _all_cases():
    """List every kind in every head and precision. Labels and runtimes take turns, which keeps the run short."""
    cases = []
    for head_index, head in enumerate(("mask", "boxes")):
        for kind_index, (name, kind) in enumerate(KINDS.items()):
            for variant_index, variant in enumerate(VARIANTS):
                turn = head_index + kind_index + variant_index
                has_labels = turn % 2 == 1 and kind.footage != "video"
                on_openvino = turn % 6 == 0 and not kind.in_adapter
                cases.append(Case(head, name, variant, has_labels, "openvino" if on_openvino else "onnxruntime"))
    return cases


def _chosen_cases(text):
    cases = []
    for entry in text.split():
        name, _, sizes = entry.partition("=")
        matches = [case for case in _all_cases() if f"{case.head}.{case.kind}.{case.variant}.".startswith(f"{name}.")]
        assert matches, f"ADS_FAULTS names {name}. Write mask or boxes, a dot, and one of: {', '.join(KINDS)}"
        for size in map(float, sizes.split(",")) if sizes else [None]:
            cases += [replace(case, size=size) for case in matches]
    return cases


def _write_footage(folder, model, footage_name, has_labels, size):
    if footage_name == "video":
        return write_clip(folder, _video_frames(), size)
    dataset, write_labelled = ("coco", write_coco) if model == DETECTOR else ("camvid", write_camvid)
    write = write_labelled if has_labels else write_frames
    return write(folder, _frame_paths(dataset), size, dark=footage_name == "dark")


def test_planted_faults(record, export_of, tmp_path, monkeypatch):
    adapter.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    chosen = os.environ.get("ADS_FAULTS")
    trials = {}
    planted = Counter()
    caught = Counter()
    cases = _chosen_cases(chosen) if chosen else _all_cases()
    for case in cases:
        key = (case.model, KINDS[case.kind].footage, case.has_labels)
        if key not in trials:
            export = export_of(case.model)
            scratch = tmp_path / f"trial-{len(trials)}"
            footage = _write_footage(scratch / "data", *key, frame_size_of(export / "fp32.onnx"))
            trials[key] = Trial(export, footage, scratch)
        try:
            verdict = trials[key].run(case.kind, case.variant, case.size, case.runtime)
        except NothingToSpoilError as error:
            record(f"NOT PLANTED {case}: {error}")
            continue
        planted[case.kind] += 1
        if verdict.miss:
            record(f"MISSED {case}, which harms an object of {verdict.harm:.4f}: {verdict.miss}")
            continue
        caught[case.kind] += 1
        if chosen:
            record(f"caught {case}, which harms an object of {verdict.harm:.4f}: {', '.join(verdict.pointing)}")

    for key, trial in trials.items():
        for report in trial.sound_reports.values():
            if not report.passed:
                record(f"THE SOUND FILE FAILS TOO on {key}: {' '.join(report.reasons())}")
    record(", ".join(f"{kind} {caught[kind]} of {count}" for kind, count in planted.items()))
    record(f"{caught.total()} of {planted.total()} faults of {len(planted)} kinds were caught")
    if not chosen:
        assert planted.total() == len(cases) >= 100 and len(planted) >= 15
        assert caught == planted


def test_sound_runs(record, export_of, tmp_path):
    @cache
    def data_options(name):
        if name == "video":
            frames_bgr = _video_frames()
            return {"data": write_clip(tmp_path / name, frames_bgr, frames_bgr[0].shape[1::-1]).path}
        dataset, part = name.split()
        if part != "frames":
            return {"data": real_data(dataset), "split": part, "frames": FRAMES}
        folder = tmp_path / dataset
        folder.mkdir()
        for path in _frame_paths(dataset):
            shutil.copy(path, folder)
        return {"data": folder}

    runs = Counter()
    passed = Counter()
    for model, data_names in _SOUND_DATA.items():
        if model != DETECTOR and not trained_path(model):
            record(f"{model} is left out, since it has no trained weights here")
            continue
        for index, data_name in enumerate(data_names):
            saved = tmp_path / f"saved {model} {data_name}"
            for variant in VARIANTS:
                for runtime in [ONNX_RUNTIMES[index % 2]] if variant == "fp16" else ONNX_RUNTIMES:
                    options = data_options(data_name) | {"reference" if saved.exists() else "save_reference": saved}
                    path = export_of(model) / f"{variant}.onnx"
                    report = ads.bench_model(path, runtime=runtime, threads=1, **options)
                    runs[model] += 1
                    passed[model] += report.passed
                    if not report.passed:
                        record(f"FAILED {model} on {data_name}, exit {report.exit_code}: {' '.join(report.reasons())}")

    record(", ".join(f"{model} {passed[model]} of {count}" for model, count in runs.items()))
    record(f"{passed.total()} of {runs.total()} sound runs passed")
    assert runs.total() >= 50 and passed.total() >= 0.98 * runs.total()
