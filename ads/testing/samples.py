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
from ads.export.pipeline import export
from ads.export.request import Request
from ads.heads.mask.settings import mask_card
from ads.measure.checks import ENOUGH_FRAMES
from ads.models import checkpoint, registry
from ads.models.pipeline import Pipeline
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.kinds import MASK_KIND

_NETWORK = registry.describe("segnet-slim")
_CARD = Card({MASK_KIND: mask_card(CAMVID.labels)}, Input(Size(101, 67)), _NETWORK)
_SEEDS = {"first": 0, "second": 2}
"""Not every seed will do. With 1, rounding to FP16 changes half of the pixels, on any device."""
_FRAMES = Scenes(_CARD.input.size, 8)


def write_samples(folder: Path) -> None:
    """Write three export folders: `first` in every variant, `second` with other weights and symmetric INT8, `nan`."""
    frames_bgr = np.stack([sample.frame_bgr for sample in _FRAMES])
    answers = {"frames": frames_bgr}
    for name, target in {"first": "x86", "second": "tensorrt"}.items():
        network = _seeded(_SEEDS[name], torch.from_numpy(frames_bgr))
        checkpoint.save(folder / name / WEIGHTS_NAME, network, _CARD)
        request = Request(
            folder / name / WEIGHTS_NAME,
            folder / name,
            data=_FRAMES,
            scores=True,
            min_agreement=0.9,
            fp16=name == "first",
            int8=True,
            target=target,
            max_miou_drop=100,
            max_class_drop=100,
            waive=(ENOUGH_FRAMES,),
        )
        fp32 = export(request).files["fp32"]
        with torch.no_grad():
            shares = Pipeline(network, _CARD.input)(torch.from_numpy(frames_bgr)).softmax(1)
        answers[f"{name}_probabilities"] = shares.numpy()
        answers[f"{name}_masks"] = shares.argmax(dim=1).byte().numpy()
        answers[f"{name}_confidence"] = shares.amax(dim=1).numpy()
    _write_spoilt(network, fp32, folder / "nan")
    np.savez(folder / "answers.npz", allow_pickle=False, **answers)


@torch.no_grad()
def _seeded(seed: int, frames_bgr: torch.Tensor) -> nn.Module:
    """Build a network with batch-norm statistics from the frames. Without them it would predict one class."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = registry.build(_NETWORK, len(_CARD.labels))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    Pipeline(network, _CARD.input).train()(frames_bgr)
    return network.eval()


def _write_spoilt(network: nn.Module, sound: ModelFile, folder: Path) -> None:
    """Write a model whose scores hold NaN. Export would refuse it, so it is put together here."""
    assert sound.card.export is not None and sound.self_test is not None
    network.get_parameter("classifier.bias").data[3] = float("nan")
    checkpoint.save(folder / WEIGHTS_NAME, network, _CARD)
    digest = files.sha256(files.read_bytes(folder / WEIGHTS_NAME))
    card = replace(sound.card, export=replace(sound.card.export, weights_sha256=digest))
    graph = to_onnx(network, torch.zeros(1, 3, *card.input.size[::-1]))
    publish([assemble(graph, card, folder / "fp32.onnx").sealed(sound.self_test)], {})
