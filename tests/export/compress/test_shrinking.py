"""The steps that make a smaller network, each against ONNX Runtime or a case that is known by construction."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from ads.base.progress import silent
from ads.datasets.synthetic import Scenes
from ads.export.compress.design import Design, Ranks
from ads.export.compress.groups import find_groups
from ads.export.compress.prices import Prices, measure_prices
from ads.export.compress.shrinker import Shrinker, why_not_smaller
from ads.export.compress.torch_graph import TorchGraph
from ads.export.from_torch import to_onnx
from ads.export.probe import probe_logits
from ads.export.quantise.layers import all_layers
from ads.export.quantise.prepare import prepared
from ads.graph.builder import serialise
from ads.spec.frame import Input, Size
from tests.helpers import labels_of, mask_model_card, run_graph

SIZE = Size(32, 24)
CARD = mask_model_card(labels_of(4), Input(SIZE))
FRAMES = Scenes(SIZE, 12)
BY_MULTIPLICATIONS = Prices(np.array([0, 0, 1e-6, 1e-6, 1e-6]))


def graph_of(network):
    return prepared(to_onnx(network.eval(), torch.zeros(1, 3, *SIZE[::-1])))


def multiplications(graph):
    return sum(layer.multiplications for layer in all_layers(graph.graph))


def error_of(graph, original):
    """On frames that nothing was fitted to, and on ONNX Runtime."""
    ours, theirs = (
        np.stack([logits["mask"] for logits in probe_logits(each, CARD, Scenes(SIZE, 3, seed=9))])
        for each in (graph, original)
    )
    return np.abs(ours - theirs).mean() / theirs.std()


class Redundant(nn.Module):
    """Each of the 64 channels inside its block is a multiple of one of 16, and its strided layer has the rank 16."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(3, 32, 3, padding=1)
        self.inner = nn.Conv2d(32, 64, 3, padding=1)
        self.outer = nn.Conv2d(64, 32, 3, padding=2, dilation=2)
        self.strided = nn.Conv2d(32, 48, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(80, 80, 3, padding=1, groups=80)
        self.classifier = nn.Conv2d(80, 4, 1)
        with torch.no_grad():
            scales = torch.rand(64) + 0.5
            self.inner.weight.copy_(self.inner.weight[:16].repeat(4, 1, 1, 1) * scales.view(-1, 1, 1, 1))
            self.inner.bias.copy_(self.inner.bias[:16].repeat(4) * scales)
            self.strided.weight.copy_(
                torch.einsum("orx,riy->oiyx", torch.randn(48, 16, 3), torch.randn(16, 32, 3)) / 40
            )

    def forward(self, pixels):
        stream = self.stem(pixels).relu()
        stream = (stream + self.outer(self.inner(stream).relu())).relu()
        coarse = functional.interpolate(self.strided(stream).relu(), size=SIZE[::-1], mode="bilinear")
        return 8 * self.classifier(self.depthwise(torch.cat([coarse, stream], dim=1)).relu())


@pytest.fixture(scope="module")
def original():
    return graph_of(Redundant())


@pytest.fixture(scope="module")
def shrinker(original):
    return Shrinker(original, CARD, FRAMES, BY_MULTIPLICATIONS, silent)


def test_the_design_finds_what_is_redundant_and_the_fit_loses_next_to_nothing(original, shrinker):
    design = shrinker.designer.within(0.4)
    smaller = shrinker.build(design)
    assert 16 in design.widths.values() and design.ranks["strided"] == Ranks(16, by_column=True)
    assert multiplications(smaller) <= 0.41 * multiplications(original)
    assert error_of(smaller, original) < 0.01


def test_every_form_of_a_layer_and_every_narrowed_group_gives_a_sound_graph(original, shrinker):
    groups = find_groups(original.graph)
    assert sorted(groups.widths[group] for group in groups.narrowable) == [32, 48, 64]
    widths = {group: groups.widths[group] - 1 for group in groups.narrowable}
    ranks = {"inner": Ranks(30, 24), "outer": Ranks(64, by_column=True), "strided": Ranks(24, 44, by_column=True)}
    smaller = shrinker.build(Design(widths, ranks, 0, 0))
    assert len(all_layers(smaller.graph)) == len(all_layers(original.graph)) + 5
    assert error_of(smaller, original) < 0.08


def test_distilling_brings_a_network_closer(original, shrinker, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("ads.export.compress.distil.monotonic", lambda: next(ticks))
    damaged = Redundant()
    with torch.no_grad():
        damaged.outer.weight += 0.03 * damaged.outer.weight.std() * torch.randn_like(damaged.outer.weight)
    before = graph_of(damaged)
    after, steps = shrinker.distil(before, seconds=121)
    assert steps == 120
    assert error_of(after, original) < 0.8 * error_of(before, original)


class ManyOperators(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.Hardswish(), nn.GroupNorm(2, 8))
        self.up = nn.ConvTranspose2d(8, 8, 3, stride=2, padding=1, output_padding=1)
        self.tokens = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU())
        self.gate = nn.Sequential(nn.Linear(8, 8), nn.Hardsigmoid())
        self.last = nn.Sequential(nn.Conv2d(16, 16, 1), nn.PixelShuffle(2), nn.PReLU(), nn.AvgPool2d(2))

    def forward(self, pixels):
        planes = self.first(pixels)
        pooled = functional.max_pool2d(planes, 3, 2, 1)
        rows = self.tokens(pooled.flatten(2).transpose(1, 2))
        attended = ((rows @ rows.transpose(1, 2)).softmax(-1) @ rows).transpose(1, 2).reshape(pooled.shape)
        gated = functional.leaky_relu(self.up(attended)) * self.gate(planes.mean((2, 3)))[..., None, None]
        left, right = functional.interpolate(planes[..., ::2, 1::2], scale_factor=2).chunk(2, dim=1)
        return self.last(torch.cat([gated, functional.silu(right), left.clamp(0, 6)], dim=1))


def test_a_graph_in_torch_gives_what_onnx_runtime_does():
    graph = graph_of(ManyOperators())
    pixels = torch.randn(1, 3, *SIZE[::-1])
    (expected,) = run_graph(serialise(graph), "onnxruntime", pixels.numpy())
    np.testing.assert_allclose(TorchGraph(graph)(pixels)[0], expected, atol=1e-4)
    assert why_not_smaller(graph, CARD, FRAMES) is None


def test_an_operator_without_gradients_is_named():
    class Wavy(nn.Conv2d):
        def forward(self, pixels):
            return super().forward(pixels).sin()

    assert "through Sin" in why_not_smaller(graph_of(Wavy(3, 4, 1)), CARD, FRAMES)


def test_prices_are_those_of_the_machine_that_is_timed():
    """This machine takes 2 ms to start, and five times as long for a depthwise multiplication."""

    def time_graphs(graphs):
        layers = [all_layers(graph.graph) for graph in graphs]
        return np.array(
            [
                2 + sum(0.01 + each.multiplications * (5e-8 if each.groups > 1 else 1e-8) for each in row)
                for row in layers
            ]
        )

    np.testing.assert_allclose(measure_prices(time_graphs).each_ms[[0, 2, 3, 4]], [0.01, 1e-8, 1e-8, 5e-8], rtol=0.1)
