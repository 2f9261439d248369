"""Tells from labelled frames whether a model is given its channels in the right order."""

import numpy as np

from ads.artifact.model_file import ModelFile
from ads.datasets.dataset import Frames
from ads.heads.confusion import class_iou, confusion
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from ads.serve.loading import open_model
from ads.system.processor import thread_count


def miou_in_both_orders(file: ModelFile, frames: Frames) -> tuple[float, float]:
    """As the card has it, and with red and blue swapped."""
    classes = len(file.card.labels)
    matrices = np.zeros((2, classes, classes), np.int64)
    with open_model(file, registry.installed_onnx_runtimes()[0], Settings(thread_count(None))) as model:
        for sample in frames:
            assert sample.mask is not None
            for matrix, frame_bgr in zip(matrices, (sample.frame_bgr, sample.frame_bgr[..., ::-1]), strict=True):
                matrix += confusion(sample.mask, model.predict(frame_bgr).mask, classes)
    ours, swapped = np.nanmean(class_iou(matrices), axis=1)
    return float(ours), float(swapped)
