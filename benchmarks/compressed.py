"""The models that are compressed, each with its peers' way from a frame to the result, and its scoring."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

import ads
from ads.datasets.sources import open_frames
from ads.export.request import CALIBRATION_FRAMES
from ads.graph.builder import OPSET
from ads.heads.confusion import class_iou, confusion
from benchmarks import stock, subjects
from tests.helpers import real_data

MINUTES = float(os.environ.get("ADS_COMPRESS_MINUTES", 15))


@cache
def folder_of(name):
    """With `ADS_EXPORTS` the files stay, and a later run takes them as they are."""
    folder = Path(os.environ["ADS_EXPORTS"]) / name if "ADS_EXPORTS" in os.environ else subjects.new_folder()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def without_labels(name, paths):
    """Return a folder of links to these frames, and to nothing else."""
    root = folder_of(name)
    for path in paths:
        if not (root / path.name).exists():
            (root / path.name).symlink_to(path)
    return root


def export(subject, runtime):
    """Return the folder of a subject's INT8 file, and with a runtime that of its compressed file too.

    Both come from one export. `minutes.json` has how long it took until INT8 was finished, and in all.
    """
    folder = folder_of(f"{subject}-{runtime or 'int8'}")
    if (folder / "minutes.json").exists():
        return folder
    options = {"int8": True, **subject.options()}
    if runtime is not None:
        options |= {"compress": True, "compress_minutes": MINUTES, "runtime": runtime, "threads": subjects.THREADS}
    began_s = time.perf_counter()
    minutes = {}

    def progress(stage, fraction):
        minutes["all"] = round((time.perf_counter() - began_s) / 60, 1)
        if stage == "Making self-tests":
            minutes["int8"] = minutes["all"]

    with suppress(ads.VariantRefusedError):  # The test of INT8 then fails for want of its file.
        ads.export_model(subject.source(), folder, progress=progress, on_attempt=print, **options)
    (folder / "minutes.json").write_text(json.dumps(minutes))
    return folder


def minutes_of(folder):
    return json.loads((folder / "minutes.json").read_text())


@dataclass(frozen=True)
class Segmenter:
    """A run on CamVid. If it is adopted, export gets its stock ONNX file, and frames with no labels."""

    run: str
    is_adopted: bool = False
    splits = ("val", "test")

    def __str__(self):
        return f"{self.run}-adopted" if self.is_adopted else self.run

    @property
    def card(self):
        return subjects.subject(self.run).card

    def require(self):
        if not subjects.is_judged(self.run):
            pytest.skip(f"needs CAMVID and the run {self.run}")

    def float_path(self):
        path = folder_of(f"{self.run}-peers") / "stock.onnx"
        if not path.exists():
            stock.export(subjects.subject(self.run).network, path, self.card.input.size, opset_version=OPSET)
        return path

    def source(self):
        return self.float_path() if self.is_adopted else subjects.trained_path(self.run)

    def options(self):
        root = subjects.camvid_root()
        if not self.is_adopted:
            return {"data": root}
        data = without_labels("camvid-frames", sorted((root / "train").iterdir())[::2])
        return {"data": data, "labels": "camvid", "normalisation": "imagenet", "channels": "rgb"}

    def calibration_frames(self):
        return subjects.frames("train").spread(CALIBRATION_FRAMES)

    def preprocess(self, frame_bgr):
        return stock.preprocess(frame_bgr, self.card)

    def frame(self):
        return subjects.frames("test")[0].frame_bgr

    def around(self, run):
        return stock.predictor(run, self.card)

    def through(self, model):
        return lambda frame_bgr: model.predict(frame_bgr).mask

    def points(self, predict, split):
        """Return the mIoU, and each class's IoU."""
        classes = len(self.card.labels)
        matrix = sum(confusion(each.truth, predict(each.frame_bgr), classes) for each in subjects.frames(split))
        ious = 100 * class_iou(matrix)
        return float(np.nanmean(ious)), ious


@dataclass(frozen=True)
class YoloX:
    """It is fitted and judged on BDD100K's frames with no labels, and scored on COCO's."""

    run = "yolox-nano"
    splits = ("coco",)

    def __str__(self):
        return self.run

    def require(self):
        real_data("yolox")

    def float_path(self):
        return real_data("yolox") / "yolox_nano.onnx"

    def source(self):
        return self.float_path()

    def options(self):
        paths = (real_data("bdd100k") / "images/train").iterdir()
        return {"data": without_labels("bdd100k-frames", paths), "decoder": "yolox", "labels": "coco"}

    def calibration_frames(self):
        return open_frames(self.options()["data"]).spread(CALIBRATION_FRAMES)

    def preprocess(self, frame_bgr):
        return stock.yolox_preprocess(frame_bgr)

    def frame(self):
        return self.calibration_frames()[0].frame_bgr

    def around(self, run):
        return stock.yolox_predictor(run)

    def through(self, model):
        def predict(frame_bgr):
            found = model.predict(frame_bgr)
            corners = found.boxes
            return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]), found.scores, found.class_ids

        return predict

    def points(self, predict, split):
        """Return the AP by pycocotools. So few frames say nothing about single classes."""
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        root = real_data("coco")
        truth = COCO(next(root.rglob("instances*.json")))
        categories = sorted(truth.getCatIds())
        paths = {path.name: path for path in root.rglob("*.jpg")}
        found = []
        for image in truth.imgs.values():
            for box, score, class_id in zip(*predict(cv2.imread(str(paths[image["file_name"]]))), strict=True):
                row = {"image_id": image["id"], "category_id": categories[class_id], "bbox": box.tolist()}
                found.append({**row, "score": float(score)})
        if not found:
            return 0.0, None
        scoring = COCOeval(truth, truth.loadRes(found), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        return 100 * float(scoring.stats[0]), None
