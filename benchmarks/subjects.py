"""The networks and frames that are measured."""

import copy
import os
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from ads.artifact.folder import CHECKPOINT_NAME
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames
from ads.datasets.known import CAMVID
from ads.datasets.sources import open_frames
from ads.datasets.synthetic import Scenes
from ads.export.pipeline import export
from ads.export.request import CALIBRATION_FRAMES, Request
from ads.heads.boxes.settings import box_card
from ads.heads.registry import heads_of
from ads.imaging.images import resize_frame
from ads.measure.evaluate import score
from ads.measure.workload import Part, Workload
from ads.models import checkpoint, registry, yolo
from ads.runtimes.pytorch.eager import Eager
from ads.serve.model import Model
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.kinds import BOXES_KIND
from tests.helpers import SHIPPED, export_network, mask_model_card, normalised, settle_batch_norm

SIZE = Size(480, 360)
DETECTOR_SIZE = Size(416, 416)
THREADS = 2

EXPORT_MINUTES = {}

_SEEDED_SCORE_THRESHOLD = 0.005  # So low that seeded weights find boxes, by which INT8 is judged.
_ANY_DROP_POINTS = 100

_EXPORTED = {}
_SCRATCH = tempfile.TemporaryDirectory(prefix="ads-benchmarks-")


def camvid_root():
    """Return the folder that `CAMVID` names, or None."""
    return Path(os.environ["CAMVID"]) if "CAMVID" in os.environ else None


def frames(split):
    """CamVid if `CAMVID` names it, and otherwise synthetic scenes."""
    if camvid_root():
        return open_frames(camvid_root(), split)
    return Scenes(SIZE, 16, seed=("train", "val", "test").index(split), labelled=True)


def trained_path(name):
    """A run in the folder `ADS_RUNS` takes the place of the included weights too."""
    path = Path(os.environ.get("ADS_RUNS", "runs")) / name / CHECKPOINT_NAME
    if path.exists():
        return path
    return SHIPPED if name == "lite" else None


def weights_of(name):
    return "trained" if trained_path(name) else "seeded, speed only"


@cache
def subject(name):
    """The trained network if there is one. Otherwise seeded weights, with batch-norm statistics from frames."""
    if trained_path(name):
        return checkpoint.load(trained_path(name))
    torch.manual_seed(0)
    card = _seeded_card(name)
    frames_bgr = [resize_frame(each.frame_bgr, card.input.padded_size) for each in frames("train").spread(2)]
    network = registry.build(card.network, len(card.labels))
    return checkpoint.Checkpoint(settle_batch_norm(network, normalised(frames_bgr, card)), card)


def _seeded_card(name):
    entry = registry.ZOO[name]
    if entry.kind == BOXES_KIND:
        head = box_card(CAMVID.labels, yolo.scales_for(yolo.COCO_ANCHORS))
        return Card({BOXES_KIND: head}, Input(DETECTOR_SIZE, stride=entry.stride), registry.describe(name))
    return mask_model_card(CAMVID.labels, Input(SIZE, stride=entry.stride), registry.describe(name))


def in_pytorch(source, threads, layout):
    """Return a model that runs a copy of a checkpoint's network in eager PyTorch."""
    heads = heads_of(source.card)
    network = copy.deepcopy(source.network).to(memory_format=layout)
    return Model(Eager(network, source.card.input, heads, threads, layout=layout), heads, "torch")


def accuracy_of(model, labelled_frames):
    """Score a model that has one head."""
    (head,) = model.heads
    workload = Workload([Part(labelled_frames, (head,))])
    return score(model, workload, {head: ClassMap.same(model.card.labels)})[head]


def frame_for(card):
    return resize_frame(frames("test")[0].frame_bgr, card.input.frame_size)


def is_judged(name):
    """Whether its accuracy means something."""
    return bool(trained_path(name) and camvid_root())


def _parity_options(name):
    """The defaults for a trained network. For a seeded one, few frames and loose limits."""
    if trained_path(name):
        return {"data": Unlabelled(frames("val"))}
    return {"data": Unlabelled(frames("val").spread(1)), "min_agreement": 0.5}


def _has_int8_budget(name):
    return is_judged(name) and name != "lite"  # The INT8 file of `lite` is only profiled.


def calibration_frames(name):
    """Return the frames on which that network's INT8 file is calibrated."""
    return frames("train").spread(CALIBRATION_FRAMES if _has_int8_budget(name) else 2)


def _int8_options(name):
    if _has_int8_budget(name):
        return {"int8": True, "data": camvid_root()}
    return {
        "int8": True,
        "data": Unlabelled(calibration_frames(name)),
        "max_miou_drop": _ANY_DROP_POINTS,
        "max_ap_drop": _ANY_DROP_POINTS,
        "max_class_drop": _ANY_DROP_POINTS,
        "waive": ("enough_frames", "varied_reference"),
    }


class Unlabelled(Frames):
    def __init__(self, source):
        self.description = source.description
        self._source = source

    def __len__(self):
        return len(self._source)

    def read(self, index):
        return replace(self._source.read(index), truth=None)


def new_folder():
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def exported(name, variant="fp32", size=None):
    """The default export's file, made once for all the benchmarks."""
    if (name, variant, size) in _EXPORTED:
        return _EXPORTED[name, variant, size]
    source = subject(name)
    options = _parity_options(name)
    if variant == "int8":
        options.update(_int8_options(name))
    if source.card.only_head.kind == BOXES_KIND and not trained_path(name):
        options["score_threshold"] = _SEEDED_SCORE_THRESHOLD
    began_s = time.perf_counter()
    result = export_network(source.network, source.card, new_folder(), size=size, **options)
    assert not result.refusals
    EXPORT_MINUTES[name, variant] = (time.perf_counter() - began_s) / 60
    _EXPORTED.update({(name, each, size): file for each, file in result.files.items()})
    return result.files[variant]


def tuned(name, runtime, variant="fp32", size=None):
    """That file after tuning, and the minutes that this took."""
    return _tuned(name, runtime, variant, size)


@cache
def _tuned(name, runtime, variant, size):
    untuned = exported(name, variant, size)
    request = Request(untuned.path, new_folder(), tune=True, runtime=runtime, threads=THREADS, **_parity_options(name))
    began_s = time.perf_counter()
    file = export(request).files[variant]
    return file, (time.perf_counter() - began_s) / 60
