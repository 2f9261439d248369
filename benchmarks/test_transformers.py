"""Transformers in INT8, beside FP32 and NNCF's transformer mode. This needs `transformers`, and downloads DETR."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import nncf
import onnx
import onnx_ir as ir
import pytest
import torch

import ads
from ads.artifact.model_file import GRAPH_NAME, ModelFile
from ads.export.assemble import assemble
from ads.export.data import ExportData
from ads.imaging.images import fit_frame, read_frame
from ads.measure.evaluate import score
from ads.measure.workload import DataChoice
from ads.runtimes.registry import find
from ads.runtimes.source_graph import to_pixels
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, open_file

transformers = pytest.importorskip("transformers")

MIN_INTEGER_SHARE = 0.85
MAX_FRAMES = 500
# The cost is reported and not bounded, so every layer that can be is in integers.
ANY_COST = {"max_miou_drop": 100, "max_ap_drop": 100, "max_class_drop": 100, "waive": "varied_reference"}


def detr():
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return network, {"decoder": "detr", "size": (480, 352), "data": coco(), "calibration_frames": 25}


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


def with_nncf(fp32, data, calibration_frames):
    """Quantise the same graph on the same frames, and put it inside our pre- and post-processing."""
    card = fp32.card
    graph = onnx.load(fp32.path.with_name(GRAPH_NAME))
    frames = ExportData(card, DataChoice(data)).to_fit().spread(calibration_frames)
    pixels = [to_pixels(fit_frame(each.frame_bgr, card.input), card.input) for each in frames]
    feeds = [{graph.graph.input[0].name: each} for each in pixels]
    quantised = nncf.quantize(graph, nncf.Dataset(feeds), subset_size=len(feeds), model_type=nncf.ModelType.TRANSFORMER)
    file = assemble(ir.from_proto(quantised), card.as_variant("int8"), fp32.path.parent / "nncf" / "int8.onnx")
    file.path.parent.mkdir()
    file.path.write_bytes(file.content)
    return file


@pytest.fixture(scope="module", params=[segformer, detr], ids=lambda make: make.__name__)
def made(request, tmp_path_factory):
    network, options = request.param()
    name = request.param.__name__
    began_s = time.process_time()
    paths = ads.export_model(network, tmp_path_factory.mktemp(name), int8=True, **options, **ANY_COST)
    minutes = (time.process_time() - began_s) / 60
    files = {"ads": ModelFile.read(paths["int8"]), "FP32": ModelFile.read(paths["fp32"])}
    files["NNCF"] = with_nncf(files["FP32"], options["data"], options["calibration_frames"])
    return SimpleNamespace(name=name, files=files, minutes=minutes)


def test_transformer_integer_share(record, made):
    recipe = made.files["ads"].card.quantisation
    record(f"{made.minutes:.1f} CPU minutes; {', '.join(recipe.recipe)}")
    for runtime, share in recipe.integer_share.items():
        ours, theirs = (find(runtime).take_census(made.files[name]) for name in ("ads", "NNCF"))
        record(
            f"{runtime}: {share:.1%} of the multiplications; {ours.convolutions} of {recipe.convolutions} convolutions "
            f"(NNCF {theirs.convolutions}), {ours.matrix_products} of {recipe.matrix_products} matrix products "
            f"(NNCF {theirs.matrix_products})"
        )
    assert min(recipe.integer_share.values()) >= MIN_INTEGER_SHARE


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_transformer_speed(benchmark, record, made, runtime):
    card = made.files["FP32"].card
    frame_bgr = fit_frame(read_frame(min(coco().glob("val2017/*"))), card.input)
    with ExitStack() as stack:
        sides = {name: stack.enter_context(open_file(file, runtime)).predict for name, file in made.files.items()}
        ms = in_turn(benchmark, sides, frame_bgr)
    record(", ".join(f"{name} {ms[name]:.0f} ms, {ms['FP32'] / ms[name]:.2f}x" for name in ms))


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_transformer_accuracy(record, made, runtime):
    if made.name != "detr":
        pytest.skip("has seeded weights")
    frames = ExportData(made.files["FP32"].card, DataChoice(coco())).to_check(MAX_FRAMES)
    for name, file in made.files.items():
        with open_file(file, runtime) as model:
            (accuracy,) = score(model, frames, frames.class_maps).values()
        record(f"{name}: AP {100 * accuracy.overall:.1f} on {len(frames)} frames")
