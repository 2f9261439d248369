"""Every feature beside its floor: the inference, the decoding or the import that it cannot do without."""

import shutil
import subprocess
import sys
import time
from contextlib import closing
from functools import cache
from statistics import median

import cv2
import numpy as np
import pytest

import ads
from ads.artifact.folder import read_variant
from ads.cluster import job
from ads.heads.head import RunOptions
from ads.imaging.images import read_frame
from ads.imaging.video import Video
from ads.imaging.video_writer import writing_video
from ads.measure.layer_diff import Side
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from benchmarks import subjects
from benchmarks.subjects import THREADS
from benchmarks.test_vehicle import lite
from benchmarks.timing import in_turn
from tests.cluster.dask_cluster import running_cluster
from tests.helpers import SHIPPED, real_data

OPENVINO = {"runtime": "openvino", "threads": THREADS}
SIZES = [(960, 540), (1920, 1080)]


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def command(*arguments):
    subprocess.run([sys.executable, "-m", "ads", *map(str, arguments)], check=True, capture_output=True)


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def pictures(size):
    clip = Video(real_data("video/solidWhiteRight.mp4"))
    return (cv2.resize(frame.picture_bgr(), size) for frame in clip.frames())


@cache
def recording(size, kind):
    folder = subjects.new_folder()
    if kind == "video":
        with writing_video(folder / "drive.mp4", 0.04) as add:
            for index, picture in enumerate(pictures(size)):
                add(picture, 0.04 * index)
        return folder / "drive.mp4"
    for index, picture in enumerate(pictures(size)):
        cv2.imwrite(str(folder / f"{index:04d}.jpg"), picture)
    return folder


def inference_s(model, frames_bgr):
    model.predict(frames_bgr[0])
    return seconds(lambda: [None for frame_bgr in frames_bgr if model.predict(frame_bgr)])


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (3840, 2160)], ids=str)
def test_regions_and_draw(benchmark, record, size):
    frame_bgr = cv2.resize(subjects.frames("test")[40].frame_bgr, size)
    with ads.load(lite(), **OPENVINO) as model:
        result = model.predict(frame_bgr)
        sides = {"predict": model.predict, "regions": lambda frame: result.regions(), "draw": result.draw}
        ms = in_turn(benchmark, sides, frame_bgr, seconds=4)
    regions, draw = ms["regions"] / ms["predict"], ms["draw"] / ms["predict"]
    record(f"predict {ms['predict']:.1f} ms; regions {regions:.2f} of it, draw {draw:.2f}")
    assert size != (1920, 1080) or (regions <= 0.2 and draw <= 1 / 3)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("kind", ["video", "folder"])
def test_predict(record, tmp_path, size, kind):
    """The floor is the inference, and the decoding spread over the same cores."""
    source = recording(size, kind)
    frames_bgr = list(pictures(size))[:74]

    def decode():
        if kind == "video":
            return sum(1 for frame in Video(source).frames() if frame.picture_bgr() is not None)
        return sum(1 for path in source.iterdir() if read_frame(path) is not None)

    count = decode()
    decoding_s = seconds(decode)
    shares = {}
    with ads.load(lite(), **OPENVINO) as model:
        for output in ("a.jsonl", "a.mp4") if kind == "video" else ("a.jsonl",):
            runs = []
            for _ in range(3 if output == "a.jsonl" else 1):
                floor_s = inference_s(model, frames_bgr) * count / len(frames_bgr) + decoding_s / THREADS
                done = ads.predict_frames(lite(), source, tmp_path / output, **OPENVINO, overwrite=True)
                runs.append((floor_s / done.seconds, count / done.seconds))
            shares[output] = sorted(runs)[len(runs) // 2]
    whole_s = seconds(lambda: command("predict", lite(), source, "-o", tmp_path / "b.jsonl", *flags(OPENVINO)))
    told = "; ".join(f"{name} {rate:.0f} a second, {share:.0%} of the floor" for name, (share, rate) in shares.items())
    record(f"{told}; the command takes {whole_s:.1f} s for {count} frames, with a floor of {floor_s:.1f}")
    assert shares["a.jsonl"][0] >= 0.85


def camvid_as_one_split(root, count):
    """Link that many of CamVid's frames and their masks into the split `val` of a new dataset."""
    for suffix in ("", "annot"):
        folder = root / f"val{suffix}"
        folder.mkdir(parents=True)
        sources = [subjects.camvid_root() / f"{split}{suffix}" for split in ("train", "val", "test")]
        paths = [path for source in sources for path in sorted(source.iterdir())]
        for path in paths[:count]:
            (folder / path.name).symlink_to(path)
    return root


@pytest.mark.parametrize("count", [101, 367, 701])
def test_bench_and_compare(record, tmp_path, monkeypatch, count):
    monkeypatch.setenv("ADS_CACHE", str(tmp_path / "cache"))
    root = camvid_as_one_split(tmp_path / "data", count)
    frames_bgr = [read_frame(path) for path in sorted((root / "val").iterdir())]
    source = Side(read_variant(lite(), None), registry.SOURCE_IN_TORCH, Settings(THREADS), RunOptions())
    with ads.load(lite(), **OPENVINO) as model, closing(source.open()) as reference:
        ours_s, reference_s = (inference_s(each, frames_bgr) for each in (model, reference))
    options = {"data": root, "labels": "camvid", **OPENVINO}
    first_s = seconds(lambda: command("bench", lite(), *flags(options)))
    again_s = seconds(lambda: command("bench", lite(), *flags(options)))
    python_s = seconds(lambda: ads.bench_model(lite(), **options))
    compare_s = seconds(lambda: ads.compare_models([lite(), lite()], **options))
    record(
        f"{count} frames: bench {first_s:.1f} s for {ours_s + reference_s:.1f} of inference; with the reference "
        f"kept, {again_s:.1f} s, or {python_s:.1f} from Python, for {ours_s:.1f}; "
        f"compare {compare_s:.1f} s for {2 * ours_s:.1f}"
    )
    assert count == 101 or first_s <= 1.3 * (ours_s + reference_s)


def test_starting(record):
    def python(code):
        subprocess.run([sys.executable, "-c", code], check=True)

    calls = {
        "--help": lambda: command("--help"),
        "import click": lambda: python("import click"),
        "info": lambda: command("info", lite()),
        "import onnx": lambda: python("import onnx"),
        "load": lambda: python(f"import ads; ads.load({str(lite())!r}, 'openvino')"),
        "import openvino": lambda: python("import ads, openvino"),
    }
    lite()
    rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(7)]
    taken = {name: median(each[name] for each in rounds) for name in calls}
    record("; ".join(f"{name} {value:.2f} s" for name, value in taken.items()))
    assert max(taken["--help"], taken["info"]) <= 0.3


def test_other_commands(record, tmp_path):
    root = subjects.camvid_root()
    images = [path for path in root.rglob("*") if path.suffix in (".png", ".jpg")]
    import_torch = [sys.executable, "-c", "import torch, timm"]
    calls = {
        "data": lambda: command("data", root, "-o", tmp_path / "sheet.png"),
        "decoding its files": lambda: [None for path in images if cv2.imread(str(path), cv2.IMREAD_UNCHANGED) is None],
        "export": lambda: command("export", SHIPPED, "-o", tmp_path / "out"),
        "diff": lambda: command("diff", lite(), "--runtime", "openvino"),
        "models": lambda: command("models"),
        "doctor": lambda: command("doctor"),
        "importing torch and timm": lambda: subprocess.run(import_torch, check=True),
    }
    record("; ".join(f"{name} {seconds(call):.1f} s" for name, call in calls.items()))
    assert (tmp_path / "out/fp32.onnx").exists()


def test_a_large_dataset(record, tmp_path):
    """Ten times the frames may cost about ten times as much."""
    code = "import ads, sys, ads.measure.timing as t; ads.summarise_dataset(sys.argv[1]); print(t.peak_memory_mb())"
    taken = {}
    for count in (10_000, 100_000):
        root = tmp_path / str(count)
        for folder in ("images/val", "labels/val"):
            (root / folder).mkdir(parents=True)
        (root / "data.yaml").write_text("val: images/val\nnames: [car]\n")
        png = cv2.imencode(".png", subjects.frames("val")[0].frame_bgr[:16, :16])[1].tobytes()
        for index in range(count):
            (root / f"images/val/{index}.png").write_bytes(png)
            (root / f"labels/val/{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
        began = time.perf_counter()
        memory_mb = float(subprocess.run([sys.executable, "-c", code, root], check=True, capture_output=True).stdout)
        taken[count] = time.perf_counter() - began
        record(f"{count} frames: {taken[count]:.1f} s, {memory_mb:.0f} MB")
        shutil.rmtree(root)
    assert taken[100_000] <= 12 * taken[10_000]


def test_a_cluster(record, tmp_path, monkeypatch):
    """The shares and the compared frames are as in a set of a million, where those two are the cluster's own cost."""
    monkeypatch.setattr(job, "_MIN_SHARE_FRAMES", job.MAX_SHARE_FRAMES)
    monkeypatch.setattr(job, "_COMPARED_FRAMES", 1)
    root = camvid_as_one_split(tmp_path / "data", 512)
    options = {"data": root, "labels": "camvid", "runtime": "openvino", "threads": 1}
    clocks = []

    def read_clocks():
        workers_s = sum(cluster.client.run(time.process_time).values())
        scheduler_s = cluster.client.run_on_scheduler(time.process_time)
        return np.array([time.perf_counter(), workers_s, time.process_time(), scheduler_s])

    def progress(stage, done):
        if stage == "Scoring on the cluster":
            clocks.append(read_clocks())

    with running_cluster(tmp_path, "one", "two") as cluster:
        ads.bench_model(lite(), **options, frames=16, cluster=cluster.address)  # The workers import their libraries.
        report = ads.bench_model(lite(), **options, cluster=cluster.address, progress=progress)
        rested = read_clocks()
        time.sleep(5)
        idle = read_clocks() - rested
    busy = clocks[-1] - clocks[0]
    _, worker_ms, client_ms, scheduler_ms = 1000 * (busy - idle * busy[0] / idle[0]) / report.results[0].frames
    record(
        f"CPU ms a frame beyond idling: worker {worker_ms:.1f}, client {client_ms:.2f}, scheduler {scheduler_ms:.2f}"
    )
    assert report.passed and report.results[0].frames == 512
