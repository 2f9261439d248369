"""Each step of quantising, on small networks, against PyTorch and the real kernels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
import torch
from torch import nn

from ads.base.progress import silent
from ads.datasets.dataset import Sample
from ads.datasets.synthetic import Scenes
from ads.export.assemble import assemble
from ads.export.from_torch import to_onnx
from ads.export.judge import Verdict
from ads.export.probe import probe, probe_logits
from ads.export.quantise import float_layers, recovery
from ads.export.quantise.float_layers import Attempt, layer_errors, leave_in_float
from ads.export.quantise.neural_compressor import calibrate
from ads.export.quantise.plan import Plan
from ads.export.quantise.prepare import prepared, with_input_ranges
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.recovery import recover
from ads.export.quantise.rounding import channel_scales, round_to_nearest, round_with_feedback
from ads.export.quantise.statistics import Calibration
from ads.export.quantise.targets import TARGETS
from ads.graph.builder import array_of, name_of
from ads.measure.budget import Cost
from ads.runtimes.registry import find
from ads.spec.frame import Input, Size
from ads.spec.origin import Export
from tests.helpers import ONNX_RUNTIMES, labels_of, mask_model_card, normalised, run_graph, settle_batch_norm

CARD = replace(mask_model_card(labels_of(4), Input(Size(48, 32))), export=Export("int8", False, None, {}))
FRAMES = Scenes(CARD.input.size, 6)
PIXELS = normalised([sample.frame_bgr for sample in FRAMES], CARD)


class Mixed(nn.Module):
    """A residual sum, a depthwise layer, a resize and a concatenation, as DeepLab has."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU())
        self.wide, self.back = nn.Conv2d(16, 32, 3, padding=1), nn.Conv2d(32, 16, 3, padding=1)
        self.depthwise, self.join = nn.Conv2d(16, 16, 3, padding=2, dilation=2, groups=16), nn.Conv2d(32, 16, 1)
        self.classifier = nn.Conv2d(16, 4, 1, bias=False)

    def forward(self, pixels):
        early = self.stem(pixels)
        small = nn.functional.max_pool2d(early, 2)
        small = self.depthwise((small + self.back(self.wide(small).relu())).relu())
        grown = nn.functional.interpolate(small, scale_factor=2, mode="bilinear")
        return self.classifier(self.join(torch.cat([grown, early], 1)).relu())


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return settle_batch_norm(Mixed(), PIXELS)


@pytest.fixture(scope="module")
def calibrated(network):
    by_layer = calibrate(network, CARD, FRAMES, TARGETS["x86"], silent)
    graph, ranges = with_input_ranges(to_onnx(network, PIXELS[:1]), by_layer)
    return Calibration(prepared(graph), CARD, FRAMES, silent), ranges


def scripted(share_of_plan):
    return lambda network, plan, stage, give_up_above=0: Attempt(
        network, plan, Verdict({"mask": Cost(0, {})}, "", share_of_plan(plan))
    )


def first_plan(calibrated, target="x86"):
    return recover(*calibrated, TARGETS[target], "start", lambda graph: 0)[1]


def error(calibrated, network, plan):
    logits = np.concatenate(
        [heads["mask"] for heads in probe_logits(apply_plan(calibrated[0].network, plan), CARD, FRAMES)]
    )
    exact = network(PIXELS).detach().numpy()
    return np.linalg.norm(logits - exact) / np.linalg.norm(exact)


def test_the_first_plan_has_the_float_network_and_neural_compressors_ranges(calibrated, network):
    calibration, ranges = calibrated
    assert error(calibrated, network, Plan(TARGETS["x86"], {}, {})) < 1e-5
    assert [layer.name for layer in calibration.layers] == ["stem.0", "wide", "back", "depthwise", "join"]
    pixels = name_of(calibration.network.graph.inputs[0])
    assert ranges[pixels] == pytest.approx((PIXELS.min().item(), PIXELS.max().item()), rel=0.2)
    assert first_plan(calibrated).ranges[pixels] == ranges[pixels]


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("in_float", [(), ("wide",), ("stem.0", "back")], ids=str)
def test_exactly_the_planned_layers_run_as_integers_and_equal_the_simulation(calibrated, network, runtime, in_float):
    import onnxruntime

    plan = first_plan(calibrated)
    plan = replace(plan, weights={name: each for name, each in plan.weights.items() if name not in in_float})
    graph = apply_plan(calibrated[0].network, plan)
    assert find(runtime).take_census(assemble(graph, CARD, Path("m"))).convolutions == 5 - len(in_float)

    content, options = ir.to_proto(graph).SerializeToString(), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    simulated = onnxruntime.InferenceSession(content, options).run(None, {"pixels": PIXELS[:1].numpy()})[0]
    real, exact = run_graph(content, runtime, PIXELS[:1].numpy())[0], network(PIXELS[:1]).detach().numpy()
    assert np.linalg.norm(real - simulated) < 0.02 * np.linalg.norm(exact)
    assert np.linalg.norm(real - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize(("target", "limit"), [("x86", 63), ("vnni", 127), ("arm", 127), ("tensorrt", 127)])
def test_each_target_has_its_form(calibrated, network, target, limit):
    plan = first_plan(calibrated, target)
    graph = apply_plan(calibrated[0].network, plan).graph
    zeros = [array_of(node.inputs[2]) for node in graph if node.op_type == "QuantizeLinear"]
    for node in graph:
        if node.name in plan.weights:
            integers = array_of(node.inputs[1].producer().inputs[0])
            assert integers.dtype == np.int8 and np.abs(integers).max() == limit
            assert (array_of(node.inputs[2]) is not None) == (target == "tensorrt")
    assert {zero.dtype.name for zero in zeros} == {"int8" if target == "tensorrt" else "uint8"}
    assert any(zeros) != (target == "tensorrt")


def plans_tried(calibrated, target, monkeypatch, distances):
    """Return each plan that is tried, and the one that is chosen, given these distances in turn."""
    plans = []
    monkeypatch.setattr(recovery, "with_factors", lambda *arguments: None)
    monkeypatch.setattr(recovery, "apply_plan", lambda network, plan: plans.append(plan))
    _, chosen = recover(*calibrated, target, "start", lambda graph: distances[len(plans) - 1])
    return plans, chosen


def test_bias_correction_cuts_a_layers_mean_error_and_better_rounding_the_networks_whole_error(
    calibrated, network, monkeypatch
):
    plans, _ = plans_tried(calibrated, replace(TARGETS["x86"], weight_bits=4), monkeypatch, [1] * 7)

    def channel_means(plan):
        graph = apply_plan(calibrated[0].network, replace(plan, weights={"join": plan.weights["join"]}))
        name = next(node.outputs[0].name for node in graph.graph if node.name == "join")
        return np.mean([tensors[name] for tensors in probe(graph, CARD, [name], FRAMES)], axis=(0, 1, 3, 4))

    exact = []
    with network.join.register_forward_hook(lambda layer, inputs, output: exact.append(output.mean((0, 2, 3)))):
        network(PIXELS)
    nearest, corrected = (np.linalg.norm(channel_means(plan) - exact[0].detach().numpy()) for plan in plans[:2])
    assert corrected < 0.1 * nearest
    assert error(calibrated, network, plans[4]) < 0.7 * error(calibrated, network, plans[0])


@pytest.mark.parametrize(
    ("distances", "kept"),
    [
        ([3, 4, 5, 5, 1, 0], ("error-feedback rounding", "full ranges")),
        ([9, 8, 6, 7, 7, 7, 5], ("bias correction", "balanced channels")),
        ([9, 9, 9, 9, 9, 9, 5], ("clipped ranges",)),
    ],
)
def test_a_step_is_kept_only_if_it_helps_and_clipping_only_if_it_helps_much(calibrated, monkeypatch, distances, kept):
    assert plans_tried(calibrated, TARGETS["x86"], monkeypatch, distances)[1].steps == ("start", *kept)


def test_covariances_are_those_of_torchs_patches(calibrated):
    patches = nn.functional.unfold(PIXELS, 3, padding=1).transpose(0, 1).flatten(1)
    np.testing.assert_allclose(calibrated[0].covariances()["stem.0"][0], patches.cov(correction=0), atol=1e-3)


def test_error_feedback_helps_a_layer_with_far_fewer_patches_than_taps():
    torch.manual_seed(0)
    wide = nn.Conv2d(128, 8, 3, padding=1)  # It has 1,152 taps, and the frames give it 144 patches.
    network = nn.Sequential(nn.Conv2d(3, 128, 8, stride=8), wide, nn.Conv2d(8, 4, 1)).eval()
    calibration = Calibration(prepared(to_onnx(network, PIXELS[:1])), CARD, FRAMES, silent)
    weights = wide.weight.detach().numpy().reshape(8, 128, 9)
    scales = channel_scales(weights, np.zeros(8), 1, 63)
    unseen = normalised([sample.frame_bgr for sample in Scenes(CARD.input.size, 6, seed=1)], CARD)

    def error_of(rounded):
        change = rounded.integers * scales.reshape(-1, 1, 1) - weights
        return nn.functional.conv2d(network[0](unseen), torch.tensor(change).view(8, 128, 3, 3)).norm()

    fed_back = round_with_feedback(weights, scales, 63, calibration.covariances()["1"])
    assert error_of(fed_back) < 0.7 * error_of(round_to_nearest(weights, scales, 63))


def test_dead_channels_and_constant_inputs_round_cleanly():
    weights = np.float32([0, 1e-20, 0.5]).reshape(3, 1, 1) * np.ones((3, 2, 9), np.float32)
    scales = channel_scales(weights, np.float32([0, 5, 0]), 0.01, 63)
    assert 5 / (scales[1] * 0.01) < 2**31
    fed_back = round_with_feedback(weights, scales, 63, np.zeros((1, 18, 18)))
    assert np.array_equal(fed_back.integers, round_to_nearest(weights, scales, 63).integers)


@pytest.mark.parametrize("place", [0, 5])
def test_one_extreme_frame_changes_the_scales_wherever_it_comes(calibrated, network, place):
    frames = [Sample("dim", sample.frame_bgr // 4 + 96) for sample in FRAMES]
    frames[place] = FRAMES[0]
    assert calibrate(network, CARD, frames, TARGETS["x86"], silent)["stem.0"][1] > 1.5  # The dim frames reach 0.97.
    graph = calibrated[0].network
    pixels = name_of(graph.graph.inputs[0])
    assert Calibration(graph, CARD, frames, silent).summaries({})[pixels].range[1] == pytest.approx(PIXELS[0].max())


def spoilt(calibrated):
    plan = first_plan(calibrated)
    weights = plan.weights["back"]
    return replace(plan, weights={**plan.weights, "back": replace(weights, integers=-weights.integers)})


@pytest.mark.parametrize("in_blocks", [False, True])
def test_the_layer_that_does_the_harm_ranks_first(calibrated, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(float_layers, "_MAX_MEASUREMENTS", 4)
        monkeypatch.setattr(float_layers, "_FIRST_BLOCKS", 2)
    errors = layer_errors(calibrated[0], spoilt(calibrated), ["stem.0", "back", "wide", "depthwise", "join"])
    assert errors.pop("back") > 10 * max(errors.values()) and len(errors) == 4


@pytest.mark.parametrize(
    ("needed", "max_share", "met"), [({"back"}, 1, True), ({"back", "depthwise"}, 1, True), ({"back"}, 0.1, False)]
)
def test_only_the_layers_that_are_needed_stay_in_float(calibrated, needed, max_share, met):
    trial, plan = scripted(lambda plan: 2 if needed & plan.weights.keys() else 0), spoilt(calibrated)
    best = leave_in_float(trial(calibrated[0].network, plan, ""), calibrated[0], max_share, trial)
    assert plan.weights.keys() - best.plan.weights.keys() == (needed if met else set())
