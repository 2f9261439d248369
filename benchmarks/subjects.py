"""The networks and frames that are measured."""

import os
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from ads.datasets.dataset import Frames
from ads.datasets.known import CAMVID
from ads.datasets.sources import open_frames
from ads.datasets.synthetic import Scenes
from ads.export.pipeline import Request
from ads.export.quantise.run import Int8Request
from ads.export.sources.torch_source import export_network
from ads.export.tune.earlier_export import tune_export
from ads.export.tune.tuner import TuneRequest
from ads.imaging.images import resize_frame
from ads.models import checkpoint, registry, yolo
from ads.spec.card import Budget, Card, Detector, Input, Size
from tests.helpers import SHIPPED, normalised, settle_batch_norm

SIZE = Size(480, 360)
DETECTOR_SIZE = Size(416, 416)
THREADS = 2

EXPORT_MINUTES = {}

_EXPORTED = {}
_SCRATCH = tempfile.TemporaryDirectory(prefix="ads-benchmarks-")


def frames(split):
    """CamVid if `CAMVID` names it, and otherwise synthetic scenes."""
    if "CAMVID" in os.environ:
        return open_frames(Path(os.environ["CAMVID"]), split)
    return Scenes(SIZE, 16, seed=("train", "val", "test").index(split), labelled=True)


def trained_path(name):
    path = SHIPPED if name == "lite" else Path(os.environ.get("ADS_RUNS", "runs")) / name / "model.safetensors"
    return path if path.exists() else None


def weights_of(name):
    return "trained" if trained_path(name) else "seeded, speed only"


@cache
def subject(name):
    """The trained network if there is one. Otherwise seeded weights, with batch-norm statistics from frames."""
    if path := trained_path(name):
        return checkpoint.load(path)
    torch.manual_seed(0)
    entry = registry.ZOO[name]
    detector = Detector(yolo.heads_for(yolo.COCO_ANCHORS)) if entry.task == "detection" else None
    spec = Input(DETECTOR_SIZE if detector else SIZE, stride=entry.stride)
    card = Card(CAMVID.labels, spec, registry.describe(name), task=entry.task, detector=detector)
    pixels = normalised([resize_frame(each.frame_bgr, spec.padded_size) for each in frames("train").spread(2)], card)
    return checkpoint.Checkpoint(settle_batch_norm(registry.build(card.network, len(card.labels)), pixels), card)


def frame_for(card):
    return resize_frame(frames("test")[0].frame_bgr, card.input.frame_size)


def is_judged(name):
    """Whether its accuracy means something."""
    return bool(trained_path(name)) and "CAMVID" in os.environ


def request_for(name):
    """The defaults for a trained network. For a seeded one, few frames and loose limits."""
    if trained_path(name):
        return Request(frames=frames("val"))
    return Request(frames=Unlabelled(frames("val").spread(1)), min_agreement=0.5)


def int8_request_for(name):
    if is_judged(name) and name != "lite":  # Its INT8 file is only profiled.
        return Int8Request.spread(frames("train"), frames("val"))
    return Int8Request(*[Unlabelled(frames("train").spread(2))] * 2, budget=Budget(2, 2))


class Unlabelled(Frames):
    def __init__(self, source):
        self.description, self.labels, self._source = source.description, None, source

    def __len__(self):
        return len(self._source)

    def read(self, index):
        return replace(self._source.read(index), mask=None)


def new_folder():
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def exported(name, variant="fp32", size=None):
    """The default export's file, made once for all the benchmarks."""
    if (name, variant, size) in _EXPORTED:
        return _EXPORTED[name, variant, size]
    source, int8 = subject(name), int8_request_for(name) if variant == "int8" else None
    request, weights = replace(request_for(name), size=size, int8=int8), trained_path(name)
    if source.card.detector and not weights:  # So low that seeded weights find boxes, by which INT8 is judged.
        request = replace(request, score_threshold=0.005)
    began_s, kept = time.perf_counter(), weights and weights.read_bytes()
    result = export_network(source.network, source.card, new_folder(), request, weights=kept)
    assert not result.refusals
    EXPORT_MINUTES[name, variant] = (time.perf_counter() - began_s) / 60
    _EXPORTED.update({(name, each, size): file for each, file in result.files.items()})
    return result.files[variant]


def tuned(name, runtime, variant="fp32", size=None):
    """That file after tuning, and the minutes that this took."""
    return _tuned(name, runtime, variant, size)


@cache
def _tuned(name, runtime, variant, size):
    untuned, request = exported(name, variant, size), replace(request_for(name), tune=TuneRequest(runtime, THREADS))
    began_s = time.perf_counter()
    return tune_export([untuned], new_folder(), request).files[variant], (time.perf_counter() - began_s) / 60
