"""The CUDA runtimes beside plain eager PyTorch on the same GPU. It reads the export folders in `ADS_EXPORTS`."""

import os
import time
from pathlib import Path
from statistics import median

import numpy as np
import pytest
import torch

import ads
from ads.artifact.model_file import WEIGHTS_NAME
from ads.models import checkpoint
from ads.models.pipeline import Pipeline
from ads.runtimes.pytorch.tf32 import without_tf32
from benchmarks.subjects import frames

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

FRAMES = 20
ROUNDS = 10
SIDES = {
    "torch-cuda FP32": ("torch-cuda", {}),
    "torch-cuda FP16": ("torch-cuda", {"precision": "fp16"}),
    "onnxruntime-cuda FP32": ("onnxruntime-cuda", {}),
    "onnxruntime-cuda FP16": ("onnxruntime-cuda", {"variant": "fp16"}),
}


def measure(mask_of, frames_bgr):
    """Return the masks of a first round, and the median milliseconds of the later ones."""
    masks = np.array([mask_of(frame_bgr) for frame_bgr in frames_bgr])
    samples_ms = []
    for frame_bgr in frames_bgr * ROUNDS:
        began = time.perf_counter()
        mask_of(frame_bgr)
        samples_ms.append((time.perf_counter() - began) * 1000)
    return masks, median(samples_ms)


@pytest.mark.parametrize("name", ["lite", "deeplabv3plus", "segnet", "fcn"])
def test_gpu(record, name):
    folder = Path(os.environ.get("ADS_EXPORTS", "out")) / name
    if not (folder / "fp16.onnx").exists():
        pytest.skip(f"needs {folder}, exported with --fp16")
    frames_bgr = [sample.frame_bgr for sample in frames("test").spread(FRAMES)]
    source = checkpoint.load(folder / WEIGHTS_NAME)
    pipeline = Pipeline(source.network, source.card.input).cuda()

    @torch.inference_mode()
    def eager(frame_bgr):
        logits = pipeline(torch.from_numpy(frame_bgr)[None].cuda())[0]
        return logits[:, : frame_bgr.shape[0], : frame_bgr.shape[1]].argmax(0).byte().cpu().numpy()

    with without_tf32():
        results = {"eager FP32": measure(eager, frames_bgr)}
    results["eager TF32"] = measure(eager, frames_bgr)
    for side, (runtime, options) in SIDES.items():
        with ads.load(folder, runtime, **options) as model:
            results[side] = measure(lambda frame_bgr, model=model: model.predict(frame_bgr).mask, frames_bgr)
    reference = results["eager FP32"][0]
    parity = {side: np.mean(masks == reference) for side, (masks, _) in results.items()}
    record("; ".join(f"{side} {time_ms:.2f} ms, {parity[side]:.3%}" for side, (_, time_ms) in results.items()))
    assert min(parity.values()) > 0.99
