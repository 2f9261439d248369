"""Every form must give PyTorch's answer, on both runtimes."""

from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
import torch
from onnx_ir.passes.common import ShapeInferencePass
from torch import nn
from torch.nn import functional

from ads.datasets.synthetic import Scenes
from ads.export.assemble import as_file, assemble, lower_unpooling
from ads.export.from_torch import to_onnx
from ads.export.parts import parts_of
from ads.export.tune.choices import Choices
from ads.export.tune.tuner import read_graph
from ads.graph.builder import tidy
from ads.graph.rewrites import interleave, joined_inputs, split_outputs, winograd
from ads.graph.rewrites.dead_taps import drop_dead_taps
from ads.spec.frame import Input, Size
from tests.graph.test_unpooling import RoundTrip
from tests.helpers import ONNX_RUNTIMES, labels_of, mask_model_card, normalised, run_graph


def operators(model):
    return [node.op_type for node in model.graph]


def assert_equals_torch(model, network, pixels):
    tidy(model)
    expected = network(pixels).detach().numpy()
    for runtime in ONNX_RUNTIMES:
        found = run_graph(ir.to_proto(model).SerializeToString(), runtime, pixels.numpy())[0]
        np.testing.assert_allclose(found, expected, atol=3e-5 * np.abs(expected).max(), err_msg=runtime)


class Blocks(nn.Module):
    """A sum of two layers, a sum with the input, four activations, and a layer that has no Winograd form."""

    def __init__(self, dilation):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(8, 8, 3, 1, dilation, dilation, bias=bool(at % 2)) for at in range(4))
        self.strided = nn.Conv2d(8, 5, 3, 2, 1)

    def forward(self, features):
        first, second, third, fourth = self.layers
        inner = functional.leaky_relu(functional.silu(first(features)), 0.1)
        outer = functional.relu6(features + fourth((second(inner) + third(inner)).relu()))
        return self.strided(outer) + inner[:, :5, ::2, ::2]


@pytest.mark.parametrize(
    ("height", "width", "dilation", "form"),
    [
        (8, 12, 1, winograd.Form(4, 400)),
        (23, 30, 1, winograd.Form(4, 20)),
        (23, 30, 2, winograd.Form(4, 30, weights_first=True)),
        (13, 9, (3, 5), winograd.Form(2, 10)),
        (3, 2, 1, winograd.Form(4, 1)),
    ],
    ids=str,
)
def test_winograd_at_any_size_dilation_and_banding(height, width, dilation, form):
    torch.manual_seed(0)
    network, pixels = Blocks(dilation).eval(), torch.randn(1, 8, height, width)
    model = to_onnx(network, pixels)
    winograd.apply(model.graph, {node.name: form for node in model.graph if winograd.fits(node)})
    assert_equals_torch(model, network, pixels)
    assert operators(model).count("Conv") == 1


def test_consecutive_winograd_layers_keep_their_layout():
    network = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Conv2d(4, 4, 3, padding=1), nn.ReLU())))
    model = to_onnx(network.eval(), pixels := torch.randn(1, 4, 9, 9))
    winograd.apply(model.graph, {node.name: winograd.Form(4, 100) for node in model.graph if winograd.fits(node)})
    assert_equals_torch(model, network, pixels)
    of_planes = [node for node in model.graph if node.op_type == "Transpose" and not node.inputs[0].is_initializer()]
    assert len(of_planes) == 2


@pytest.mark.parametrize(("dilation", "kernel"), [(5, (3, 3)), (6, (1, 3)), (9, (1, 1))])
def test_taps_that_see_only_padding_are_dropped(dilation, kernel):
    network, pixels = nn.Conv2d(4, 6, 3, padding=dilation, dilation=dilation).eval(), torch.randn(1, 4, 6, 9)
    drop_dead_taps(model := to_onnx(network, pixels))
    assert_equals_torch(model, network, pixels)
    assert model.graph.initializers["weight"].shape.numpy()[2:] == kernel


def test_unpooled_cells_may_be_interleaved_with_the_channels_last():
    network, pixels = RoundTrip(kernel_size=2).eval(), torch.randint(3, (1, 5, 7, 10)).float()
    lower_unpooling(model := to_onnx(network, pixels))
    ShapeInferencePass()(model)
    interleave.apply(model.graph, *interleave.forms(model.graph))
    assert_equals_torch(model, network, pixels)
    assert "DepthToSpace" not in operators(model)


class Neck(nn.Module):
    """Two kinds of upsampling are joined to the input, and then comes a block that splits and joins, as in YOLO."""

    def __init__(self):
        super().__init__()
        self.fuse, self.widen, self.last = nn.Conv2d(12, 6, 1), nn.Conv2d(6, 8, 1, bias=False), nn.Conv2d(13, 3, 1)

    def forward(self, features):
        coarse = functional.max_pool2d(features, 2)
        nearest = functional.interpolate(coarse, scale_factor=2)
        bilinear = functional.interpolate(coarse, features.shape[2:], mode="bilinear")
        fused = self.fuse(torch.cat([nearest, features, bilinear], 1)).relu()
        first, second = functional.silu(self.widen(fused)).split([3, 5], 1)
        return self.last(torch.cat([first, second, second.tanh()], 1))


@pytest.mark.parametrize(("place", "joins_left"), [(0, 1), (1, 0)])
def test_pointwise_convolutions_need_no_join_and_no_split(place, joins_left):
    torch.manual_seed(0)
    network, pixels = Neck().eval(), torch.randn(1, 4, 6, 10)
    model = to_onnx(network, pixels)
    joined_inputs.apply(model.graph, joined_inputs.forms(model.graph)[place])
    split_outputs.apply(model.graph, *split_outputs.forms(model.graph))
    assert_equals_torch(model, network, pixels)
    assert operators(model).count("Concat") == joins_left and "Split" not in operators(model)


class Coarse(nn.Module):
    def __init__(self, stride, **resize):
        super().__init__()
        self.layer, self.resize = nn.Conv2d(3, 6, 3, stride, 1, bias=False), resize

    def forward(self, pixels):
        logits = self.layer(pixels)
        return functional.interpolate(logits, pixels.shape[-2:], **self.resize) if self.resize else logits


def forms_that_give_pytorchs_mask(network, spec, part):
    """Check the default export and each other form of one part. Return the first, and the forms."""
    torch.manual_seed(0)
    network.layer.reset_parameters()
    card, (width, height) = mask_model_card(labels_of(6), spec), spec.size
    frame = Scenes(spec.size, 1)[0].frame_bgr
    pixels = normalised([frame if spec.channels == "rgb" else frame[..., ::-1]], card)
    pixels = functional.pad(pixels, (0, -width % spec.stride, 0, -height % spec.stride))
    expected = network(pixels).argmax(1)[:, :height, :width].numpy()
    assert len(np.unique(expected)) > 3
    default = assemble(to_onnx(network.eval(), pixels), card, Path("fp32.onnx"))
    model = read_graph(default)
    forms = parts_of(card)[part].forms(model.graph)
    others = [as_file(Choices({part: form}).applied(model, card), card, default.path) for form in forms]
    for file in (default, *others):
        for runtime in ONNX_RUNTIMES:
            assert np.mean(run_graph(file.content, runtime, frame[None])[0] == expected) > 0.9998, runtime
    return model, forms


@pytest.mark.parametrize(
    ("stride", "spec"), [(4, Input(Size(64, 48))), (8, Input(Size(101, 75))), (4, Input(Size(610, 350), stride=16))]
)
def test_upsampling_by_matrices_gives_the_same_mask(stride, spec):
    default, forms = forms_that_give_pytorchs_mask(Coarse(stride, mode="bilinear"), spec, "tail")
    assert "Resize" not in operators(default)
    assert [(form.by_matrices, form.classes_last) for form in forms] == [(True, True)]


@pytest.mark.parametrize("resize", [{"mode": "nearest"}, {}], ids=str)
def test_any_other_upsampling_is_left_as_it_is(resize):
    default, forms = forms_that_give_pytorchs_mask(Coarse(4 if resize else 1, **resize), Input(Size(64, 48)), "tail")
    assert "MatMul" not in operators(default)
    assert forms and not any(form.by_matrices for form in forms)


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_the_folded_input_is_exact_at_the_padded_edge_too(channels):
    spec = Input(Size(61, 35), channels=channels, std=(0.1, 0.3, 0.9), stride=16)
    default, forms = forms_that_give_pytorchs_mask(Coarse(1), spec, "input")
    assert not {"Div", "Gather"} & set(operators(default)) and not forms
