"""Exports the small models that the conformance suite runs, with PyTorch's answers. Needs the `export` extra."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ads.artifact.folder import publish
from ads.artifact.model_file import WEIGHTS_NAME, ModelFile
from ads.base import files
from ads.datasets.known import CAMVID
from ads.datasets.synthetic import Scenes
from ads.export.assemble import assemble
from ads.export.from_torch import to_onnx
from ads.export.pipeline import Request
from ads.export.quantise.run import Int8Request
from ads.export.quantise.targets import TARGETS
from ads.export.self_test import attach
from ads.export.sources.torch_source import export_checkpoint
from ads.models import checkpoint, registry
from ads.models.pipeline import Pipeline
from ads.spec.card import Budget, Card, Input, Size

_CARD = Card(CAMVID.labels, Input(Size(101, 67)), registry.describe("segnet-slim"))
_FRAMES = Scenes(_CARD.input.size, 8)


def write_samples(folder: Path) -> None:
    """Three export folders: `first` in every variant, `second` with other weights and symmetric INT8, and `nan`."""
    frames_bgr = np.stack([sample.frame_bgr for sample in _FRAMES])
    request = Request(scores=True, frames=_FRAMES, min_agreement=0.9)
    int8 = Int8Request(_FRAMES, _FRAMES, budget=Budget(1, 1))
    answers = {"frames": frames_bgr}
    requests = {
        "first": replace(request, fp16=True, int8=int8),
        "second": replace(request, int8=replace(int8, target=TARGETS["tensorrt"])),
    }
    for seed, (name, each) in enumerate(requests.items()):
        network = _seeded(seed, torch.from_numpy(frames_bgr))
        checkpoint.save(folder / name / WEIGHTS_NAME, network, _CARD)
        fp32 = export_checkpoint(folder / name / WEIGHTS_NAME, folder / name, each).files["fp32"]
        with torch.no_grad():
            shares = Pipeline(network, _CARD.input)(torch.from_numpy(frames_bgr)).softmax(1)
        answers[f"{name}_probabilities"], best = shares.numpy(), shares.max(1)
        answers |= {f"{name}_masks": best.indices.byte().numpy(), f"{name}_confidence": best.values.numpy()}
    _write_spoilt(network, fp32, folder / "nan")
    np.savez(folder / "answers.npz", allow_pickle=False, **answers)


@torch.no_grad()
def _seeded(seed: int, frames_bgr: torch.Tensor) -> nn.Module:
    """Without batch-norm statistics from frames, it would predict one class."""
    assert _CARD.network is not None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = registry.build(_CARD.network, len(_CARD.labels))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    Pipeline(network, _CARD.input).train()(frames_bgr)
    return network.eval()


def _write_spoilt(network: nn.Module, sound: ModelFile, folder: Path) -> None:
    """Export would refuse it, so it is put together here."""
    assert sound.card.export is not None and sound.self_test is not None
    network.get_parameter("classifier.bias").data[3] = float("nan")
    checkpoint.save(folder / WEIGHTS_NAME, network, _CARD)
    digest = files.sha256(files.read_bytes(folder / WEIGHTS_NAME))
    card = replace(sound.card, export=replace(sound.card.export, weights_sha256=digest))
    graph = to_onnx(network, torch.zeros(1, 3, *card.input.size[::-1]))
    publish([attach(assemble(graph, card, folder / "fp32.onnx"), sound.self_test)], {})
