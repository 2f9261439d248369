"""Exports a PyTorch network."""

import copy
from functools import partial
from pathlib import Path

import onnx_ir as ir
import torch
from torch import nn

from ads.artifact.model_file import GRAPH_NAME, WEIGHTS_NAME
from ads.base import files
from ads.base.progress import Progress, silent
from ads.datasets.dataset import Frames
from ads.export import pipeline
from ads.export.from_torch import to_onnx
from ads.export.pipeline import Exported, Request
from ads.export.quantise import fine_tuning, neural_compressor
from ads.export.quantise.lift import lift_quantisers
from ads.export.quantise.run import Calibrated, Int8Request, Trainer
from ads.export.verify import Oracle, compare
from ads.graph.builder import tidy
from ads.graph.rewrites.scatter_unpool import lower_to_scatter
from ads.heads.parity import Parity
from ads.models import checkpoint
from ads.models.registry import require_size
from ads.runtimes.pytorch.eager import Eager
from ads.serve.model import Model
from ads.spec.card import Card
from ads.system.processor import usable_cores

_ROUNDING_MARGIN = 10


def export_checkpoint(source: Path, folder: Path, request: Request, progress: Progress = silent) -> Exported:
    """Write the variants into `folder`, with a copy of the checkpoint as the reference for parity."""
    loaded = checkpoint.load(source)
    require_size(request.size or loaded.card.input.size)
    return export_network(loaded.network, loaded.card, folder, request, progress, files.read_bytes(source))


def export_network(
    network: nn.Module,
    card: Card,
    folder: Path,
    request: Request,
    progress: Progress = silent,
    weights: bytes | None = None,
) -> Exported:
    """Export any module that maps normalised pixels to logits of the same size. It is left as it was."""
    frames = pipeline.frames_to_check(card, folder, request)
    progress("Translating to ONNX", 0.0)
    network = copy.deepcopy(network).cpu().float().eval()
    graph = to_onnx(network, torch.zeros(1, 3, *request.input_of(card).padded_size[::-1]))
    kept = {} if weights is None else {WEIGHTS_NAME: weights}
    if card.own is not None:  # Its weights are no reference without its code, which no file may name.
        lower_to_scatter(plain := graph.clone())
        tidy(plain)
        kept[GRAPH_NAME] = ir.to_proto(plain).SerializeToString()
    card = pipeline.export_card(card, request, kept)

    def calibrate(int8: Int8Request) -> Calibrated:
        model = neural_compressor.calibrate(network, card, int8.calibration, int8.target, progress)
        return Calibrated(model, lift_quantisers(model), "Neural Compressor's ranges")

    def fine_tune(int8: Int8Request, trainer: Trainer) -> Calibrated:
        model = fine_tuning.fine_tune(network, card, int8.target, trainer)
        return Calibrated(model, lift_quantisers(model), "fine-tuning")

    oracle = Oracle("PyTorch", partial(_in_torch, network, card, torch.float32), partial(_diagnose, network, card))
    source = pipeline.Source(card, graph, oracle, kept, calibrate, fine_tune)
    return pipeline.export(source, frames, folder, request, progress)


def _in_torch(network: nn.Module, card: Card, dtype: torch.dtype) -> Model:
    return Model(Eager(copy.deepcopy(network), card, usable_cores(), dtype=dtype), card.for_scoring(), "torch")


def _diagnose(network: nn.Module, card: Card, parity: Parity, frames: Frames) -> str:
    """Tell rounding from a fault, by how far PyTorch parts from itself when only its rounding changes."""
    with _in_torch(network, card, torch.float32) as reference, _in_torch(network, card, torch.float64) as precise:
        own = compare(reference, {"float64": precise}, frames)[0]["float64"].agreement
    if 1 - parity.agreement <= _ROUNDING_MARGIN * (1 - own):
        return (
            f"The likely cause is rounding: PyTorch in FP32 agrees with itself in FP64 on only {own:.3%}, as "
            "when near-ties move pooling winners. Train for longer, check on real frames with --data, or "
            "accept it with --min-agreement."
        )
    return (
        f"Rounding does not explain it (PyTorch in FP32 agrees with itself in FP64 on {own:.3%}), so the graph "
        "or the runtime computes something else. Look for an operator that is random or depends on the data."
    )
