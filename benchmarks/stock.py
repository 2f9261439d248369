"""The stock path: plain `torch.onnx.export`, a runtime's default options at FP32, and NumPy around it."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino
import torch

from benchmarks.subjects import THREADS, new_folder, subject

YOLOX_SIDE = 416


def export(network, path, size, **options):
    torch.onnx.export(network, (torch.zeros(1, 3, *size[::-1]),), path, verbose=False, external_data=False, **options)
    return path


def size_for(card):
    """FCN alone needs its padding."""
    return card.input.padded_size if card.network and card.network.name == "fcn" else card.input.size


@cache
def file_of(name):
    source = subject(name)
    return export(source.network, new_folder() / "stock.onnx", size_for(source.card))


def benchmark_app_ms(path):
    """The median of the bare network, with no pre- or post-processing."""
    options = f"-hint none -nstreams 1 -nthreads {THREADS} -api sync -infer_precision f32 -t 5".split()
    command = [Path(sys.executable).with_name("benchmark_app"), "-m", path, *options]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"Median:\s*([\d.]+) ms", output)[1])


def preprocess(frame_bgr, card):
    mean, std = (np.float32(values).reshape(3, 1, 1) * 255 for values in (card.input.mean, card.input.std))
    planes = np.ascontiguousarray(frame_bgr.transpose(2, 0, 1)[::-1], np.float32)
    return ((planes - mean) / std)[None]


def runner(path, runtime, precision="f32"):
    """Return a function from normalised pixels to the graph's outputs, by index."""
    if runtime == "openvino":
        config = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": THREADS}
        return openvino.Core().compile_model(path, "CPU", config)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return lambda pixels: session.run(None, {name: pixels})


def predictor(run, card):
    """Put NumPy around a `runner`, to make a function from frame to mask."""
    width, height = card.input.size
    padding = [(0, 0), (0, 0), *((0, more) for more in np.subtract(size_for(card), card.input.size)[::-1])]

    def predict(frame_bgr):
        pixels = preprocess(frame_bgr, card)
        logits = run(pixels if size_for(card) == card.input.size else np.pad(pixels, padding))[0][0]
        return logits[:, :height, :width].argmax(0).astype(np.uint8)

    return predict


def yolox_preprocess(frame_bgr):
    height, width = (int(side * YOLOX_SIDE / max(frame_bgr.shape)) for side in frame_bgr.shape[:2])
    canvas = np.full((YOLOX_SIDE, YOLOX_SIDE, 3), 114, np.uint8)
    canvas[:height, :width] = cv2.resize(frame_bgr, (width, height))
    return np.ascontiguousarray(canvas.transpose(2, 0, 1)[None], np.float32)


def yolox_predictor(run):
    """Put NumPy and OpenCV's suppression around a `runner`. The function returns boxes, scores and classes."""
    grids = [(stride, range(YOLOX_SIDE // stride)) for stride in (8, 16, 32)]
    cells = np.float32([(x, y, stride) for stride, side in grids for y in side for x in side])

    def predict(frame_bgr):
        rows = run(yolox_preprocess(frame_bgr))[0][0]
        sides = np.exp(rows[:, 2:4]) * cells[:, 2:]
        xywh = np.hstack([(rows[:, :2] + cells[:, :2]) * cells[:, 2:] - sides / 2, sides])
        xywh *= max(frame_bgr.shape) / YOLOX_SIDE
        scores = rows[:, 4:5] * rows[:, 5:]
        best = scores.max(axis=1)
        found = np.flatnonzero(best > 0.25)
        kept = found[list(cv2.dnn.NMSBoxes(xywh[found], best[found], 0, 0.45))]
        return xywh[kept], best[kept], scores[kept].argmax(axis=1)

    return predict
