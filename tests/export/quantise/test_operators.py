"""Matrix products, transposed convolutions and outlying channels, against PyTorch and the real kernels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
import torch
from torch import nn
from torch.nn import functional

from ads.base.progress import silent
from ads.datasets.synthetic import Scenes
from ads.export.assemble import assemble
from ads.export.compress.float_sums import with_float_sums
from ads.export.from_torch import to_onnx
from ads.export.quantise import layers
from ads.export.quantise.channel_tracing import find_channels
from ads.export.quantise.channels import FIXED
from ads.export.quantise.distance import Distance
from ads.export.quantise.integer_share import integer_share
from ads.export.quantise.prepare import prepared
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.recovery import recover
from ads.export.quantise.statistics import Calibration
from ads.export.quantise.targets import TARGETS
from ads.graph.builder import IR_VERSION, OPSET, Builder, serialise, set_outputs, tidy
from ads.runtimes.registry import find
from ads.spec.frame import Input, Size
from ads.spec.origin import Export
from tests.helpers import ONNX_RUNTIMES, labels_of, mask_model_card, normalised, run_graph

CARD = replace(mask_model_card(labels_of(4), Input(Size(48, 32))), export=Export("int8", False, None, {}))
FRAMES = Scenes(CARD.input.size, 6)
PIXELS = normalised([FRAMES[0].frame_bgr], CARD)
TOKENS = 16 * 24


def with_outlier(writer, readers, channel=1, factor=300):
    """Make one channel huge, and its readers' weights as small, as trained networks have them."""
    with torch.no_grad():
        writer.weight[channel] *= factor
        writer.bias[channel] *= factor
        for reader in readers:
            reader.weight[:, channel] /= factor


class Transformer(nn.Module):
    """One block of attention between a stem with a frozen batch norm, and a transposed convolution."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, stride=2, padding=1)
        self.gain, self.offset = nn.Parameter(torch.rand(16, 1, 1) + 0.5), nn.Parameter(torch.rand(16, 1, 1))
        self.norm, self.qkv, self.out = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)
        self.widen, self.narrow = nn.Linear(16, 32), nn.Linear(32, 16)
        self.up, self.classifier = nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.Linear(8, 4)
        with_outlier(self.norm, [self.qkv])
        with_outlier(self.widen, [self.narrow])

    def forward(self, pixels):
        tokens = (self.stem(pixels) * self.gain + self.offset).relu().flatten(2).transpose(1, 2)
        queries, keys, values = self.qkv(self.norm(tokens)).reshape(1, -1, 3, 2, 8).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.narrow(functional.gelu(self.widen(tokens[0])))  # On a matrix, these are Gemm.
        planes = self.up(tokens.transpose(1, 2).reshape(1, 16, 16, 24)).relu()
        return self.classifier(planes.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Streams(nn.Module):
    """A residual stream with an outlier, and most of the operators that pass a scale on."""

    def __init__(self):
        super().__init__()
        self.stem, self.inner = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.depthwise, self.gate = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Conv2d(8, 8, 1)
        self.grouped, self.classifier = nn.Conv2d(16, 16, 1, groups=2), nn.Conv2d(4, 4, 1)
        with_outlier(self.stem, [self.inner])
        with_outlier(self.inner, [])
        self.depthwise.weight.data[1] /= 300

    def forward(self, pixels):
        stream = self.stem(pixels).relu()
        small = self.depthwise(functional.max_pool2d(stream + self.inner(stream), 2))
        small = small * self.gate(small.mean((2, 3), keepdim=True)).sigmoid()
        first, second = functional.leaky_relu(small).chunk(2, dim=1)
        joined = torch.cat([second, functional.avg_pool2d(small, 3, 1, 1), first], 1)
        shuffled = joined.reshape(1, 2, 8, 16, 24).transpose(1, 2).reshape(1, 16, 16, 24)
        grown = functional.pixel_shuffle(self.grouped(functional.pad(shuffled, (1, 1, 1, 1))[..., 1:-1, 2:]), 2)
        return self.classifier(functional.interpolate(grown[..., ::2, ::2], scale_factor=2.0, mode="bilinear"))


def made(kind):
    torch.manual_seed(0)
    network = kind().eval()
    return prepared(to_onnx(network, PIXELS)), network(PIXELS).detach().numpy()


@pytest.fixture(scope="module")
def transformer():
    return made(Transformer)


@pytest.fixture(scope="module")
def streams():
    return made(Streams)


def error(graph, exact, runtime="onnxruntime"):
    found = run_graph(serialise(graph), runtime, PIXELS.numpy())[0]
    return np.linalg.norm(found - exact) / np.linalg.norm(exact - exact.mean(axis=(2, 3), keepdims=True))


def best_plan(graph, distance=None):
    calibration = Calibration(graph, CARD, FRAMES, silent)
    return recover(calibration, {}, TARGETS["x86"], "start", distance or Distance(graph, CARD, FRAMES))


@pytest.mark.parametrize("name", ["transformer", "streams"])
def test_preparing_and_rescaling_by_any_factors_change_nothing(name, request):
    graph, exact = request.getfixturevalue(name)
    channels = find_channels(graph.graph)
    scales = np.random.default_rng(0).uniform(0.2, 5, channels.count)
    scales[FIXED] = 1
    assert channels.count > 20
    assert error(graph, exact) < 1e-4 and error(channels.rescale(graph, scales), exact) < 1e-4


@pytest.mark.parametrize(("name", "step"), [("transformer", "smoothed channels"), ("streams", "balanced channels")])
def test_an_outlying_channel_no_longer_drowns_the_others(name, step, request, monkeypatch):
    monkeypatch.setattr("ads.export.quantise.recovery._NEGLIGIBLE", 0)
    graph, exact = request.getfixturevalue(name)
    network, plan = best_plan(graph)
    assert step in plan.steps
    for runtime in ONNX_RUNTIMES:
        assert error(apply_plan(network, plan), exact, runtime) < 0.1
    assert error(apply_plan(*best_plan(graph, lambda tried: 0)), exact) > 0.2


class UnevenStem(nn.Module):
    """As in YOLOX-Nano, half of the channels around a SiLU are 1,000 times as wide as the rest."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.classifier = nn.Conv2d(16, 4, 1)
        widths = torch.tensor([100, 0.1]).repeat(8)
        with torch.no_grad():
            self.stem.weight *= widths.view(-1, 1, 1, 1)
            self.stem.bias *= widths
            self.depthwise.weight /= widths.view(-1, 1, 1, 1)

    def forward(self, pixels):
        return self.classifier(self.depthwise(nn.functional.silu(self.stem(pixels))).relu())


@pytest.fixture(scope="module")
def uneven():
    return made(UnevenStem)


def test_narrow_channels_survive_where_half_of_the_others_are_wide(uneven):
    graph, exact = uneven
    assert error(apply_plan(*best_plan(graph)), exact) < 0.06
    assert error(apply_plan(*best_plan(graph, lambda tried: 0)), exact) > 0.3


def test_with_sums_in_float_openvino_runs_the_classifier_as_integers_too(uneven):
    network, plan = best_plan(uneven[0])
    graph = apply_plan(network, with_float_sums(network, plan))
    assert find("openvino").take_census(assemble(graph, CARD, Path("int8.onnx"))).convolutions == 3
    assert error(graph, uneven[1], "openvino") < 0.06


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_all_but_the_classifier_of_a_transformer_runs_as_integers(transformer, runtime):
    graph, plan = best_plan(transformer[0], lambda tried: 0)
    file = assemble(apply_plan(graph, plan), CARD, Path("int8.onnx"))
    census = find(runtime).take_census(file)
    assert (census.convolutions, census.matrix_products) == (2, 6)
    found = layers.all_layers(graph.graph)
    assert {"stem", "qkv", "out", "widen", "narrow", "up", "classifier"} < {layer.title for layer in found}
    classifier = 4 * TOKENS * 8 * 4
    others = TOKENS * 16 * (27 + 48 + 2 * TOKENS + 16 + 32 + 32) + 17 * 25 * 16 * 8 * 16
    assert integer_share(file, found, census) == pytest.approx(others / (others + classifier))


def test_attention_stays_in_float_where_it_is_little_of_the_work(transformer, monkeypatch):
    monkeypatch.setattr(layers, "_MAX_FLOAT_ATTENTION", 0.9)
    assert {layer.node.op_type for layer in layers.quantisable_layers(transformer[0].graph)} == {"Conv"}


def graph_of(shape, make):
    source = ir.val("pixels", ir.DataType.FLOAT, shape)
    model = ir.Model(ir.Graph([source], [], nodes=[], opset_imports={"": OPSET}, name="test"), ir_version=IR_VERSION)
    set_outputs(model.graph, {"logits": make(Builder(model.graph), source)})
    tidy(model)
    return ir.passes.common.ShapeInferencePass()(model).model


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "extra"),
    [((2, 2), 2, 0, 0), ((4, 4), 2, 1, 0), ((3, 3), 2, 1, 1), ((3, 5), 3, 2, 2), ((1, 1), 2, 0, 1), ((3, 3), 1, 1, 0)],
)
def test_a_transposed_convolution_becomes_a_plain_one_of_the_same_function(kernel, stride, padding, extra):
    torch.manual_seed(0)
    layer, planes = nn.ConvTranspose2d(3, 2, kernel, stride, padding, extra), torch.randn(1, 3, 5, 7)
    weights, bias = (each.detach().numpy() for each in layer.parameters())
    mixer = np.float32([1, -1]).reshape(1, 2, 1, 1)
    attributes = {"strides": [stride] * 2, "pads": [padding] * 4, "output_padding": [extra] * 2}
    graph = prepared(
        graph_of(
            planes.shape, lambda build, x: build("Conv", build("ConvTranspose", x, weights, bias, **attributes), mixer)
        )
    )
    assert "ConvTranspose" not in {node.op_type for node in graph.graph}
    exact = functional.conv2d(layer(planes), torch.tensor(mixer)).detach()
    for runtime in ONNX_RUNTIMES:
        np.testing.assert_allclose(run_graph(serialise(graph), runtime, planes.numpy())[0], exact, atol=1e-5)


def test_the_layer_before_a_fixed_filter_makes_the_boxes_and_stays_in_float():
    """Some detectors end in the mean of a distribution over 16 distances, written as a convolution."""
    rng = np.random.default_rng(0)
    first, last = (rng.normal(size=(16, inputs, 1, 1)).astype(np.float32) for inputs in (3, 16))

    def make(build, pixels):
        shares = build("Softmax", build("Conv", build("Conv", pixels, first), last), axis=1)
        return build("Conv", shares, np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1))

    graph = graph_of([1, 3, 4, 4], make).graph
    assert layers.quantisable_layers(graph)[0].node is graph[0] and len(layers.quantisable_layers(graph)) == 1
