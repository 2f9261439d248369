"""Intel Neural Compressor calibrates and quantises the torch graph."""

import copy
from collections.abc import Iterator

import onnx_ir as ir
import torch
from torch import Tensor, nn

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.export.from_torch import to_onnx
from ads.export.quantise.targets import Target
from ads.imaging.images import fit_frame
from ads.models.pipeline import Preprocess
from ads.spec.card import Card
from ads.system.quiet import quietly


def network_inputs(frames: Frames, card: Card, stage: str, progress: Progress) -> Iterator[Tensor]:
    preprocess = Preprocess(card.input)
    for sample in tracked(frames, stage, progress):
        yield preprocess(torch.tensor(fit_frame(sample.frame_bgr, card.input))[None])


def calibrate(network: nn.Module, card: Card, frames: Frames, target: Target, progress: Progress) -> ir.Model:
    """Return a graph with Neural Compressor's quantisers in it. Its weights are still floats."""
    example = torch.zeros(1, 3, *card.input.padded_size[::-1])
    progress("Calibrating with Neural Compressor", 0.0)
    with quietly(), torch.no_grad():
        from neural_compressor.torch.export import export
        from neural_compressor.torch.quantization import StaticQuantConfig, convert, prepare

        try:
            graph = export(copy.deepcopy(network), (example,))
        except RuntimeError as error:
            raise InputError(
                f"Neural Compressor cannot trace this network. Export it without {option('int8')}."
            ) from error
        # "kl" is its histogram observer. "minmax" is a moving average, which all but ignores later frames.
        config = StaticQuantConfig(
            act_algo="kl", act_dtype="int8" if target.symmetric else "uint8", act_sym=target.symmetric
        )
        observed = prepare(graph, config)
        for pixels in network_inputs(frames, card, "Calibrating with Neural Compressor", progress):
            observed(pixels)
        quantised = convert(observed)
    return to_onnx(quantised, example)
