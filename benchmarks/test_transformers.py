"""Transformers in INT8, beside FP32 and NNCF's transformer mode. This needs `transformers`, and downloads DETR."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import nncf
import openvino
import pytest
import torch

import ads
from ads.artifact.model_file import GRAPH_NAME, ModelFile
from ads.export.data import ExportData
from ads.heads.registry import as_references
from ads.imaging.images import fit_frame, read_frame
from ads.measure.evaluate import score
from ads.measure.workload import DataChoice
from ads.runtimes.adapter import InUse, Settings
from ads.runtimes.openvino import configuration
from ads.runtimes.registry import find
from ads.runtimes.source_graph import to_pixels
from ads.serve.loading import open_model
from ads.serve.model import Model
from ads.system.processor import usable_cores
from benchmarks.subjects import THREADS
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES

transformers = pytest.importorskip("transformers")

MIN_INTEGER_SHARE = 0.85
MAX_FRAMES = 500
# The cost is reported and not bounded, so every layer that can be is in integers.
ANY_COST = {"max_miou_drop": 100, "max_ap_drop": 100, "max_class_drop": 100, "waive": "varied_reference"}


def detr():
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    described = {"decoder": "detr", "labels": "coco-91"}
    return network, {**described, "size": (480, 352), "data": coco(), "calibration_frames": 25}


def segformer():
    """B0 on seeded weights, so for speed only."""
    torch.manual_seed(0)
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    described = {"labels": [f"class {number}" for number in range(19)], "normalisation": "imagenet", "channels": "rgb"}
    return network, {**described, "size": (512, 512), "data": coco() / "val2017", "calibration_frames": 4}


def coco():
    if "ADS_TEST_DATA" not in os.environ:
        pytest.skip("needs ADS_TEST_DATA")
    return Path(os.environ["ADS_TEST_DATA"]) / "coco"


class WithNncf:
    """NNCF's transformer mode on OpenVINO's form of the same graph and the same frames, with NumPy around it."""

    def __init__(self, fp32, data, calibration_frames):
        self._spec = fp32.card.input
        (self._head,) = as_references(fp32.card).values()
        frames = ExportData(fp32.card, DataChoice(data)).to_fit().spread(calibration_frames)
        pixels = [to_pixels(fit_frame(each.frame_bgr, self._spec), self._spec) for each in frames]
        graph = openvino.Core().read_model(fp32.path.with_name(GRAPH_NAME))
        options = {"subset_size": len(pixels), "model_type": nncf.ModelType.TRANSFORMER}
        quantised = nncf.quantize(graph, nncf.Dataset(pixels), **options)
        self.network = openvino.Core().compile_model(quantised, "CPU", configuration("CPU", "fp32", usable_threads()))
        self.model = Model(self, as_references(fp32.card), "openvino")

    def run(self, frames_bgr, *more):
        return self._head.reference(self.network(to_pixels(frames_bgr[0], self._spec))[0])

    def in_use(self):
        return InUse(openvino.__version__, "CPU", "fp32", usable_threads())

    def close(self):
        pass


def usable_threads():
    return min(THREADS, usable_cores())


@pytest.fixture(scope="module", params=[segformer, detr], ids=lambda make: make.__name__)
def made(request, tmp_path_factory):
    network, options = request.param()
    name = request.param.__name__
    paths = ads.export_model(network, tmp_path_factory.mktemp(name), int8=True, **options, **ANY_COST)
    files = {"ads": ModelFile.read(paths["int8"]), "FP32": ModelFile.read(paths["fp32"])}
    peer = WithNncf(files["FP32"], options["data"], options["calibration_frames"])
    return SimpleNamespace(name=name, files=files, peer=peer)


@contextmanager
def models_on(runtime, made):
    settings = Settings(usable_threads())
    with ExitStack() as stack:
        models = {
            name: stack.enter_context(open_model(file, find(runtime), settings)) for name, file in made.files.items()
        }
        yield {**models, "NNCF": made.peer.model} if runtime == "openvino" else models


def test_transformer_integer_share(record, made):
    recipe = made.files["ads"].card.quantisation
    record(", ".join(recipe.recipe))
    for runtime, share in recipe.integer_share.items():
        record(
            f"{runtime}: {share:.1%} of the multiplications, "
            f"{recipe.integer_convolutions[runtime]} of {recipe.convolutions} convolutions, "
            f"{recipe.integer_matrix_products[runtime]} of {recipe.matrix_products} matrix products"
        )
    assert min(recipe.integer_share.values()) >= MIN_INTEGER_SHARE


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_transformer_speed(benchmark, record, made, runtime):
    card = made.files["FP32"].card
    frame_bgr = fit_frame(read_frame(min(coco().glob("val2017/*"))), card.input)
    pixels = to_pixels(frame_bgr, card.input)
    with models_on(runtime, made) as models:
        sides = {name: model.predict for name, model in models.items()}
        if "NNCF" in sides:
            sides["NNCF's network alone"] = lambda frame_bgr: made.peer.network(pixels)
        ms = in_turn(benchmark, sides, frame_bgr)
    record(", ".join(f"{name} {ms[name]:.0f} ms, {ms['FP32'] / ms[name]:.2f}x" for name in ms))


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_transformer_accuracy(record, made, runtime):
    if made.name != "detr":
        pytest.skip("has seeded weights")
    frames = ExportData(made.files["FP32"].card, DataChoice(coco())).to_check(MAX_FRAMES)
    with models_on(runtime, made) as models:
        for name, model in models.items():
            (accuracy,) = score(model, frames, frames.class_maps).values()
            record(f"{name}: AP {100 * accuracy.overall:.1f} on {len(frames)} frames")
