"""A team's own network with two mask heads, beside plain PyTorch and the stock path."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import ads
from ads.models.layers import double, resize
from benchmarks import stock
from benchmarks.subjects import SIZE, THREADS, frames, new_folder, subject
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, normalised

pytestmark = pytest.mark.parametrize("runtime", ONNX_RUNTIMES)

HEADS = ["scene", "lanes"]
LANE_CLASSES = ["background", "solid", "dashed"]
TEST_FRAMES = 20
MIN_AGREEMENT = 0.9999
MIN_CLASS_SHARE = 0.05
ALLOWED_NOISE = 1.05


class TwoHeads(nn.Module):
    """The trained `lite`, and a small seeded head on its decoder. Both answer at stride 4, and are upsampled."""

    def __init__(self, lite):
        super().__init__()
        self.lite = lite
        width = lite.classifier.in_channels
        self.lanes = nn.Sequential(nn.Conv2d(width, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, len(LANE_CLASSES), 1))

    def forward(self, pixels):
        stages = self.lite.backbone(pixels)
        skips = [lateral(stage) for lateral, stage in zip(self.lite.lateral, stages, strict=True)]
        features = skips.pop()
        for block, skip in zip(self.lite.decoder, reversed(skips), strict=True):
            features = block(double(features, skip) + skip)
        size = pixels.shape[-2:]
        return {"scene": resize(self.lite.classifier(features), size), "lanes": resize(self.lanes(features), size)}


@pytest.fixture(scope="module")
def card():
    """The card of `lite`, which has the normalisation and the first head's classes."""
    return subject("lite").card


@pytest.fixture(scope="module")
def network(card):
    torch.manual_seed(0)
    network = TwoHeads(subject("lite").network).eval()
    pixels = normalised([sample.frame_bgr for sample in frames("train").spread(4)], card)
    with torch.no_grad():  # When all classes have the same mean score, each of them wins somewhere.
        network.lanes[-1].bias -= network(pixels)["lanes"].mean(dim=(0, 2, 3))
    return network


@pytest.fixture(scope="module")
def frames_bgr():
    return [sample.frame_bgr for sample in frames("test").spread(TEST_FRAMES)]


@pytest.fixture(scope="module")
def expected(network, card, frames_bgr):
    """For each head, the masks that plain PyTorch gives."""
    masks = {head: [] for head in HEADS}
    for frame_bgr in frames_bgr:
        with torch.no_grad():
            logits = network(normalised([frame_bgr], card))
        for head in HEADS:
            masks[head].append(logits[head][0].argmax(0).byte().numpy())
    lanes = np.array(masks["lanes"])
    shares = np.bincount(lanes.ravel(), minlength=len(LANE_CLASSES)) / lanes.size
    assert shares.min() >= MIN_CLASS_SHARE, "Agreement proves little if one class wins everywhere."
    return masks


@pytest.fixture(scope="module")
def stock_file(network):
    return stock.export(network, new_folder() / "stock.onnx", SIZE, output_names=HEADS)


@pytest.fixture(scope="module")
def description(card):
    path = new_folder() / "road.toml"
    path.write_text(
        f"""
        [input]
        size = "{SIZE.width}x{SIZE.height}"
        channels = "rgb"
        mean = {list(card.input.mean)}
        std = {list(card.input.std)}

        [heads.scene]
        output = "scene"
        labels = {json.dumps(card.labels.names)}

        [heads.lanes]
        output = "lanes"
        labels = {json.dumps(LANE_CLASSES)}
        """
    )
    return path


@pytest.fixture(scope="module", params=["module", "onnx"])
def exported_path(request, network, stock_file, description):
    source = network if request.param == "module" else stock_file
    return ads.export_model(source, new_folder(), describe=description)["fp32"]


def test_two_heads_agree(record, exported_path, frames_bgr, expected, runtime):
    with ads.load(exported_path, runtime, threads=THREADS) as model:
        results = [model.predict(frame_bgr) for frame_bgr in frames_bgr]
    agreements = {}
    for head in HEADS:
        masks = np.array([result[head].mask for result in results])
        agreements[head] = np.mean(masks == np.array(expected[head]))
    listed = ", ".join(f"{head} {agreement:.5%}" for head, agreement in agreements.items())
    record(f"{listed} of the pixels of {len(frames_bgr)} frames equal PyTorch's")
    assert min(agreements.values()) >= MIN_AGREEMENT


def test_two_heads_speed(benchmark, record, exported_path, stock_file, card, frames_bgr, runtime):
    run = stock.runner(stock_file, runtime)
    pixels = stock.preprocess(frames_bgr[0], card)

    def stock_predict(frame_bgr):
        outputs = run(stock.preprocess(frame_bgr, card))
        return [outputs[index][0].argmax(0).astype(np.uint8) for index in range(len(HEADS))]

    with ads.load(exported_path, runtime, threads=THREADS) as model:
        sides = {"ads": model.predict, "stock": stock_predict, "bare": lambda _: run(pixels)}
        ms = in_turn(benchmark, sides, frames_bgr[0])
    record(
        f"stock {ms['stock']:.1f} ms, its bare graph {ms['bare']:.1f} ms, ads {ms['ads']:.1f} ms, "
        f"{ms['stock'] / ms['ads']:.2f} times as fast"
    )
    assert ms["ads"] <= ALLOWED_NOISE * ms["stock"]
