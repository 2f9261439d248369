"""Tuned and pruned files, beside the stock path on both runtimes and OpenVINO's `benchmark_app`."""

from contextlib import ExitStack

import pytest

import ads
from ads.export.assemble import as_file
from ads.export.parts import parts_of
from ads.export.tune.choices import Choices
from ads.export.tune.tuner import read_graph
from ads.graph.rewrites import winograd
from ads.measure.evaluate import compare
from ads.spec.frame import Size
from ads.spec.precision import FP32
from benchmarks import stock
from benchmarks.subjects import (
    SIZE,
    accuracy_of,
    camvid_root,
    exported,
    frame_for,
    frames,
    is_judged,
    trained_path,
    tuned,
    weights_of,
)
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, open_file

SPEED_UPS = {"lite": 1.4, "bisenet": 1, "deeplabv3plus": 1.3, "segnet-224": 1.4, "fcn": 1.4}
PRUNED = "deeplabv3plus-pruned"
LARGE = Size(2048, 1024)


def race(benchmark, files, others=()):
    """Milliseconds for each side. A key of `files` is a label and a runtime."""
    with ExitStack() as stack:
        sides = {key: stack.enter_context(open_file(file, key[1])).predict for key, file in files.items()}
        return in_turn(benchmark, sides | dict(others), frame_for(next(iter(files.values())).card))


def best(ms, label):
    return min(ms[label, runtime] for runtime in ONNX_RUNTIMES)


def listed(ms):
    return ", ".join(f"{label} on {runtime} {time:.1f}" for (label, runtime), time in ms.items())


def default_and_tuned(name, variant="fp32"):
    files = {("tuned", runtime): tuned(name, runtime, variant)[0] for runtime in ONNX_RUNTIMES}
    return files | {("default", runtime): exported(name, variant) for runtime in ONNX_RUNTIMES}


def stock_sides(name):
    return {
        ("stock", runtime): stock.predictor(stock.runner(stock.file_of(name), runtime), exported(name).card)
        for runtime in ONNX_RUNTIMES
    }


@pytest.mark.parametrize("name", [*SPEED_UPS, "yolov3"])
def test_tuned_fp32(benchmark, record, plot, name):
    files = default_and_tuned(name)
    ms = race(benchmark, files, stock_sides(name) if name in SPEED_UPS else {})
    record(f"{listed(ms)} ms ({weights_of(name)})")
    for runtime in ONNX_RUNTIMES:
        file, minutes = tuned(name, runtime)
        made, sizes = file.card.tuning, [len(each.content) / 1e6 for each in (exported(name), file)]
        parts = [part for part in made.choices if part in parts_of(file.card)]
        chosen = f"{len(made.choices) - len(parts)} Winograd layers, {parts}, {len(made.given_up)} given up"
        chosen += f", {made.untuned_ms / made.tuned_ms:.2f} times by its card"
        record(f"{runtime}: {minutes:.1f} minutes, {chosen}, {sizes[0]:.1f} to {sizes[1]:.1f} MB")
        assert minutes < 5 and ms["tuned", runtime] < 1.05 * ms["default", runtime]
    if name in SPEED_UPS:
        plot[name], ratio = ms, best(ms, "stock") / best(ms, "tuned")
        record(
            f"{ratio:.2f} times the best stock path; benchmark_app {stock.benchmark_app_ms(stock.file_of(name)):.1f} ms"
        )
        assert ratio >= SPEED_UPS[name]


def test_tuned_int8(benchmark, record, plot):
    from benchmarks import peers

    name = "deeplabv3plus"
    files = default_and_tuned(name, "int8")
    theirs = {(peer, runtime): file for peer, file in peers.files_of(name).items() for runtime in ONNX_RUNTIMES}
    plot[f"{name}, INT8"] = ms = race(benchmark, files | theirs, stock_sides(name))
    ratio, margin = best(ms, "stock") / best(ms, "tuned"), min(map(ms.get, theirs)) / best(ms, "tuned")
    record(f"{listed(ms)} ms")
    record(
        f"{ratio:.2f} times the best stock FP32, {margin:.2f} times the fastest other quantiser ({weights_of(name)})"
    )
    (head,) = exported(name, "int8").card.quantisation.heads.values()
    record(f"mIoU drop when judged: {100 * head.drop:.2f} points")
    assert ratio >= 2.3 and margin >= 1 / 1.05


def test_pruned(benchmark, record):
    if not (is_judged(PRUNED) and trained_path("deeplabv3plus")):
        pytest.skip("needs CAMVID, and trained weights before and after pruning")
    names, mious = {"whole": "deeplabv3plus", "pruned": PRUNED}, {}
    ms = race(benchmark, {(label, each): exported(name) for label, name in names.items() for each in ONNX_RUNTIMES})
    for label, name in names.items():
        with open_file(exported(name), "openvino") as model:
            mious[label] = accuracy_of(model, frames("test")).miou
        record(f"{label}: test mIoU {mious[label]:.4f}, {len(exported(name).content) / 1e6:.1f} MB")
    record(f"{listed(ms)} ms")
    assert all(ms["whole", runtime] / ms["pruned", runtime] >= 1.5 for runtime in ONNX_RUNTIMES)
    assert mious["whole"] - mious["pruned"] <= 0.015


@pytest.mark.parametrize("name", ["lite", "deeplabv3plus"])
@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_tuned_gate(record, name, runtime):
    """Against PyTorch, with the default file's memory beside it."""
    if not is_judged(name):
        pytest.skip("needs CAMVID and trained weights")
    for label, file in (("default", exported(name)), ("tuned", tuned(name, runtime)[0])):
        report = ads.bench_model(file.path, data=camvid_root(), split="test", runtime=runtime, frames=60)
        (result,) = report.results
        parity = f"parity {result.parity.agreement:.4%}, worst frame {result.parity.worst_frame_agreement:.4%}"
        record(f"{label}: {parity}, {result.peak_memory_mb:.0f} MB, loads in {result.load_ms:.0f} ms")
        assert report.passed


@pytest.mark.parametrize("name", ["lite", "deeplabv3plus", "segnet-slim"])
def test_every_rewrite(record, name):
    """All at once and in every layer that has one, whether or not they gain here."""
    if not is_judged(name):
        pytest.skip("needs CAMVID and trained weights")
    file = exported(name)
    model = read_graph(file)
    layers = {node.name: winograd.Form(4, 400) for node in model.graph if winograd.fits(node)}
    parts = {}
    for part, rewrite in parts_of(file.card).items():
        forms = rewrite.forms(model.graph)
        if forms:
            parts[part] = forms[0]
    rewritten = as_file(Choices(parts, layers).applied(model, file.card), file.card, file.path)
    with ExitStack() as stack:
        reference = stack.enter_context(open_file(file, "torch"))
        candidates = {runtime: stack.enter_context(open_file(rewritten, runtime)) for runtime in ONNX_RUNTIMES}
        found = compare(reference, candidates, frames("test"), FP32)
    (head,) = file.card.heads
    parities = {runtime: found[runtime][head].parity for runtime in ONNX_RUNTIMES}
    for runtime, parity in parities.items():
        record(
            f"{runtime}: {len(layers)} layers, {parity.agreement:.4%}, worst frame {parity.worst_frame_agreement:.4%}"
        )
    assert min(parity.agreement for parity in parities.values()) >= 0.999


@pytest.mark.parametrize("name", ["lite", "deeplabv3plus"])
@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_large_frames(benchmark, record, name, runtime):
    small, large = (tuned(name, runtime)[0], tuned(name, runtime, "fp32", LARGE)[0])
    with open_file(small, runtime) as few, open_file(large, runtime) as many:
        frame_bgr = frame_for(large.card)
        ms = in_turn(benchmark, {SIZE: few.predict, LARGE: lambda _: many.predict(frame_bgr)}, frame_for(small.card))
    ratio = ms[LARGE] / ms[SIZE] * (SIZE.width * SIZE.height) / (LARGE.width * LARGE.height)
    minutes = tuned(name, runtime, "fp32", LARGE)[1]
    record(
        f"{ms[SIZE]:.1f} and {ms[LARGE]:.0f} ms, {ratio:.2f} times the time for a pixel; tuned in {minutes:.1f} minutes"
    )
    assert ratio <= 1.3 and minutes < 5
