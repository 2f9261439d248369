"""Events, not clocks, put the threads in the order that each test needs."""

import itertools
import shutil
import threading
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import ads
from tests.helpers import ads_command, refusal


@pytest.fixture(scope="module")
def model(exported):
    with ads.load(exported) as model:
        yield model


def test_each_result_has_its_camera_its_timestamp_and_its_own_frames_answer(model, frame):
    views = {"front": frame, "rear": frame[::-1]}
    cameras = {name: [(view, f"{name} {index}") for index in range(5)] for name, view in views.items()}
    with ads.open_rig(model, cameras, keep="all") as rig:
        results = list(rig)
    for name, view in views.items():
        own = [result for result in results if result.camera == name]
        assert [result.timestamp for result in own] == [f"{name} {index}" for index in range(5)]
        assert all(np.array_equal(result.mask, model.predict(view).mask) for result in own)
    assert all(result.age_ms >= result.latency_ms > 0 for result in results)


def test_a_file_is_loaded_once_and_closed_with_the_rig(exported, sample_folders, frame, tmp_path):
    copy = shutil.copy(exported / "fp32.onnx", tmp_path)
    models = {"left": exported, "right": copy, "front": [exported, sample_folders / "detector"]}
    with ads.open_rig(models, {name: [frame] for name in models}, threads=1) as rig:
        kinds = Counter((result.camera, type(result).__name__) for result in rig)
    loaded = {model for each in rig.models.values() for model in each}
    assert len(loaded) == 2 and {model.in_use.threads for model in loaded} == {1}
    assert len(kinds) == 4 and kinds["front", "Detections"] == 1
    with pytest.raises(ads.InferenceError, match="closed"):
        loaded.pop().predict(frame)


def test_a_camera_with_many_frames_gets_no_more_turns_than_the_others(model, frame):
    with ads.open_rig(model, dict.fromkeys(["eager", "left", "right"])) as rig:
        order = []
        for _ in range(9):
            for name in ["eager"] * 5 + ["left", "right"]:
                rig.put(name, frame)
            order.append(next(rig).camera)
        assert order == ["eager", "left", "right"] * 3 and rig.status()["eager"].dropped == 41


def test_cameras_that_stall_raise_or_give_rubbish_are_reported_and_leave_the_others_running(model, frame):
    plugged_in = threading.Event()

    def stalling():
        plugged_in.wait(60)
        yield frame

    def raising():
        yield frame
        raise OSError("no signal")

    states = {}
    cameras = {"sound": itertools.repeat(frame), "stalling": stalling(), "raising": raising(), "rubbish": [None]}
    expected = {"stalling": "stalled", "raising": "failed", "rubbish": "faulty"}

    def note(status):
        states[status.camera] = status.state

    with ads.open_rig(model, cameras, keep="all", stall_seconds=0.05, on_status=note) as rig:
        while not expected.items() <= states.items():
            next(rig)
        assert Counter(result.camera for result in islice(rig, 10))["sound"] >= 9
        assert str(rig.status()["raising"].error) == "no signal"
        plugged_in.set()
        assert any(result.camera == "stalling" for result in islice(rig, 10_000))


def test_a_stall_of_every_camera_is_reported_while_the_loop_waits(model):
    with ads.open_rig(model, {"front": None}, stall_seconds=0.01, on_status=lambda status: rig.close()) as rig:
        assert list(rig) == []


def test_failures_that_nobody_listens_for_are_raised_when_no_camera_is_left(model, frame):
    with ads.open_rig(model, {"front": [frame], "rear": (1 / 0 for _ in "x")}) as rig:
        assert next(rig).camera == "front"
        with pytest.raises(ads.CameraError, match="rear with ZeroDivisionError"):
            next(rig)


@pytest.mark.parametrize(
    ("cameras", "options", "cause"),
    [
        ({}, {}, "by name"),
        ({"front": [], "rear": []}, {}, "Give a model for each"),
        ({"front": 0}, {}, "iterable"),
        ({"front": None}, {"keep": "all"}, "cannot be held back"),
    ],
)
def test_a_slip_is_refused(model, cameras, options, cause):
    with pytest.raises(ads.InputError, match=cause):
        ads.open_rig({"front": model}, cameras, **options)


def test_bench_times_and_gates_each_camera(exported, tmp_path):
    (tmp_path / "gate.toml").write_text("max_age_ms = 0\nmax_p50_ms = 60000\nmax_missed_deadlines = 99")
    options = {"runtime": "onnxruntime", "frames": 2, "gate": tmp_path / "gate.toml", "timed_frames": 6}
    report = ads.bench_model(exported, cameras=3, fps=100, **options)
    (result,) = report.results
    assert [camera.deadlines.frames for camera in result.cameras.values()] == [6] * 3
    assert all(camera.age_ms.max >= camera.latency_ms.max for camera in result.cameras.values())
    assert [check.name for check in result.checks if check.is_miss] == [f"max_age_ms.camera{each}" for each in "123"]
    assert ads.bench_model(exported, **options).exit_code == 2
    assert "Add --fps" in refusal("bench", exported, "--cameras", 2)
    output = ads_command(
        "bench", exported, "--runtime", "onnxruntime", "--frames", 3, "--cameras", 2, "--fps", 10_000, code=1
    )
    assert "camera 2: missed deadlines" in output.output


def test_painting_on_one_results_frame_does_not_change_what_the_next_model_sees(exported, frame):
    with ads.load(exported) as model, ads.open_rig([model, model], {"a": [frame]}, keep="all") as rig:
        first = next(rig)
        first.frame_bgr.fill(0)
        assert np.array_equal(next(rig).mask, first.mask)
        with pytest.raises(ads.InputError, match="asks for openvino"):
            ads.open_rig(model, {"a": None}, runtime="openvino")


def test_a_camera_is_reported_as_ended_only_after_its_last_result(model, frame):
    source_has_ended = threading.Event()
    events = []

    def one_frame():
        yield frame
        source_has_ended.set()

    with ads.open_rig(model, {"front": one_frame()}, on_status=lambda status: events.append(status.state)) as rig:
        source_has_ended.wait()
        for _ in rig:
            events.append("result")
    assert [event for event in events if event != "stalled"] == ["result", "ended"]
