"""YOLO26n-sem on seeded weights, beside Ultralytics' own `predict` on its own OpenVINO export.

Ultralytics is AGPL, so it is only run here, and is no dependency. `make bench` puts it in a folder of its own.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import ads
from ads.export.pipeline import export
from ads.export.request import Request
from ads.imaging.images import resize_frame
from ads.spec.frame import Size
from benchmarks.subjects import THREADS, Unlabelled, frames
from benchmarks.timing import in_turn
from tests.helpers import settle_batch_norm

PEERS = Path(__file__).parents[1] / ".venv-peers"
CAMERA = Size(1280, 720)
NETWORK = Size(1024, 576)
TARGETS = {"default": 1.5, "tuned": 2.0}
MIN_AGREEMENT = 0.9  # The two sides bring the mask to the frame's size in their own ways, and seeded masks are noisy.


@pytest.fixture
def ultralytics(monkeypatch, tmp_path):
    """Import it so that it reaches no network, installs nothing, and keeps its settings out of the user's home."""
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path, str(PEERS)])
    module = pytest.importorskip("ultralytics", reason="run `make install-peers`")
    module.settings.update(sync=False)
    return module


def their_exports(ultralytics, folder):
    """Return the paths of their ONNX and OpenVINO exports of one seeded network, and its classes."""
    torch.manual_seed(0)
    seeded = ultralytics.YOLO("yolo26n-sem.yaml")
    frames_rgb = np.stack([resize_frame(each.frame_bgr, NETWORK)[..., ::-1] for each in frames("train").spread(2)])
    settle_batch_norm(seeded.model, torch.from_numpy(frames_rgb).permute(0, 3, 1, 2) / 255)
    seeded.save(folder / "seeded.pt")
    saved = ultralytics.YOLO(folder / "seeded.pt")
    as_onnx = saved.export(format="onnx", imgsz=NETWORK[::-1], simplify=False)
    as_openvino = saved.export(format="openvino", imgsz=NETWORK[::-1])
    return as_onnx, as_openvino, [f"class {index}" for index in saved.names]


def their_predictor(ultralytics, path, frame_bgr):
    """Return their way from a frame to its mask, with our threads and in FP32.

    They have an option for neither. OpenVINO would give them every core, and bf16 where the processor has it.
    """
    import openvino

    compile_model = openvino.Core.compile_model
    compiled = []

    def compile_like_ours(core, model, device_name="CPU", config=None):
        config = {**(config or {}), "INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
        compiled.append(compile_model(core, model, "CPU", config))
        return compiled[-1]

    model = ultralytics.YOLO(path, task="semantic")

    def predict(frame_bgr):
        (result,) = model.predict(frame_bgr, imgsz=NETWORK[::-1], verbose=False)
        return result.semantic_mask.data

    with mock.patch.object(openvino.Core, "compile_model", compile_like_ours):
        predict(frame_bgr)
    assert compiled, "Their model was compiled in some other way, so its threads and its precision are unknown."
    return predict


def test_against_ultralytics(benchmark, record, gains, ultralytics, tmp_path):
    frame_bgr = resize_frame(frames("test")[0].frame_bgr, CAMERA)
    as_onnx, as_openvino, labels = their_exports(ultralytics, tmp_path)
    checked = {"data": Unlabelled(frames("val").spread(1))}
    described = {"labels": tuple(labels), "normalisation": "unit", "channels": "rgb"}
    export(Request(as_onnx, tmp_path / "default", **described, **checked))
    tuning = {"tune": True, "runtime": "openvino", "threads": THREADS}
    export(Request(tmp_path / "default", tmp_path / "tuned", **tuning, **checked))

    theirs = their_predictor(ultralytics, as_openvino, frame_bgr)
    with ExitStack() as stack:
        ours = {name: stack.enter_context(ads.load(tmp_path / name, "openvino", threads=THREADS)) for name in TARGETS}
        their_mask = np.asarray(theirs(frame_bgr))
        agreement = min(np.mean(model.predict(frame_bgr).mask == their_mask) for model in ours.values())
        choices = ours["tuned"].card.tuning.choices
        sides = {name: model.predict for name, model in ours.items()}
        ms = in_turn(benchmark, {**sides, "theirs": theirs}, frame_bgr)
    ratios = {name: ms["theirs"] / ms[name] for name in TARGETS}
    record(f"Ultralytics {ultralytics.__version__} {ms['theirs']:.1f} ms, all in FP32 (seeded, speed only)")
    for name, ratio in ratios.items():
        gains[f"YOLO26n-sem, {name}", "openvino"] = ratio, TARGETS[name]
        record(f"{name} {ms[name]:.1f} ms, {ratio:.2f} times as fast")
    record(f"tuning changed {len(choices)} layers and parts; {agreement:.1%} of the mask is the same as theirs")
    assert len(np.unique(their_mask)) > 1 and agreement >= MIN_AGREEMENT
    assert all(ratios[name] >= target for name, target in TARGETS.items())
