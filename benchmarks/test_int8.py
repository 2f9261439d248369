"""INT8 beside our FP32, ONNX Runtime's quantiser and NNCF: speed, size and accuracy."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from ads.heads.confusion import class_iou, confusion
from ads.runtimes.registry import find
from benchmarks import peers
from benchmarks.subjects import EXPORT_MINUTES, exported, frames, is_judged, weights_of
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, open_file

SPEED_UPS = {"deeplabv3plus": 1.8, "segnet-224": 1.6}
WATCHED = ("pedestrian", "bicyclist")


@pytest.fixture(scope="module", params=["deeplabv3plus", "segnet-slim", "segnet-224"])
def made(request):
    name = request.param
    files = {"ads": exported(name, "int8"), "FP32": exported(name)} | peers.files_of(name)
    return SimpleNamespace(name=name, files=files, minutes=EXPORT_MINUTES[name, "int8"], accurate=is_judged(name))


def test_int8_export(record, made):
    sizes_mb = {name: len(file.content) / 1e6 for name, file in made.files.items()}
    recipe = made.files["ads"].card.quantisation
    record(f"{made.minutes:.1f} minutes; {', '.join(recipe.recipe)}; in float: {', '.join(recipe.float_layers)}")
    record("; ".join(f"{name} {size:.2f} MB" for name, size in sizes_mb.items()))
    assert made.minutes < 10
    assert made.name != "deeplabv3plus" or sizes_mb["FP32"] / sizes_mb["ads"] >= 3.5


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_int8_speed(benchmark, record, made, runtime):
    with ExitStack() as stack:
        sides = {name: stack.enter_context(open_file(file, runtime)).predict for name, file in made.files.items()}
        ms = in_turn(benchmark, sides, frames("test")[0].frame_bgr)
    for name, file in made.files.items():
        fused = find(runtime).take_census(file).convolutions
        record(f"{name} {ms[name]:.1f} ms, {ms['FP32'] / ms[name]:.2f}x, {fused} integer ({weights_of(made.name)})")
    assert ms["FP32"] / ms["ads"] >= SPEED_UPS.get(made.name, 0)


@pytest.mark.parametrize("split", ["val", "test"])
def test_int8_accuracy(record, made, split):
    """Changes in IoU points, with 95% intervals from resampling frames, the same ones for both sides."""
    if not made.accurate:
        pytest.skip("needs CAMVID and trained weights")
    samples, names = frames(split), made.files["FP32"].card.labels.names
    draws = np.random.default_rng(0).multinomial(len(samples), np.full(len(samples), 1 / len(samples)), 2000)
    weights = np.vstack([np.ones(len(samples), int), draws])
    figures = {}
    for name, file in made.files.items():
        with open_file(file, "openvino" if made.name == "deeplabv3plus" else "onnxruntime") as model:
            matrices = [confusion(each.truth, model.predict(each.frame_bgr).mask, len(names)) for each in samples]
        iou = 100 * class_iou(np.tensordot(weights, np.array(matrices), 1))
        figures[name] = {"mIoU": np.nanmean(iou, axis=1)} | {each: iou[:, names.index(each)] for each in WATCHED}
    fp32 = figures.pop("FP32")
    record("FP32 " + ", ".join(f"{key} {values[0]:.2f}" for key, values in fp32.items()))
    for name, scores in figures.items():
        changes = {key: scores[key] - fp32[key] for key in fp32}
        shown = (
            "{} {:+.2f} ({:+.2f} to {:+.2f})".format(key, change[0], *np.nanpercentile(change[1:], [2.5, 97.5]))
            for key, change in changes.items()
        )
        record(f"{name}: {', '.join(shown)}")
    if split == "val":
        assert all(fp32[key][0] - figures["ads"][key][0] <= (1 if key == "mIoU" else 2) for key in fp32)
