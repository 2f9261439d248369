"""Exports a user's own PyTorch module, or a state dict of a network in the zoo."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ads.base.errors import InputError
from ads.base.progress import Progress, silent
from ads.datasets.known import CITYSCAPES_34
from ads.datasets.label_choice import LabelChoice
from ads.datasets.schemes import Row, Scheme
from ads.datasets.sources import open_frames, open_train_and_val
from ads.export.pipeline import Exported, Request
from ads.export.quantise.run import Int8Request
from ads.export.sources.torch_source import export_network
from ads.export.sources.trial_run import Description, model_labels, try_out
from ads.models import checkpoint, registry, state_dicts
from ads.models.own import Logits, named_outputs
from ads.spec.card import Network, Size

_CITYSCAPES_SIZE = Size(2048, 1024)


def export_model(
    module: nn.Module,
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | Sequence[str],
    size: tuple[int, int] | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    channels: Literal["rgb", "bgr"] = "rgb",
    output_name: str | None = None,
    data: str | os.PathLike[str] | None = None,
    camera: tuple[int, int] | None = None,
    scores: bool = False,
    int8: bool = False,
    fp16: bool = False,
) -> dict[str, Path]:
    """As `ads export`, whose options these are. Returns the files by variant, and leaves `module` as it was.

    Sizes are (width, height). `labels` may also be the class names themselves.
    """
    if isinstance(labels, str | os.PathLike):
        classes = model_labels(os.fspath(labels))
    else:
        classes = Scheme.of("labels", map(Row, labels), void=None).labels
    if int8 and data is None:
        raise InputError("INT8 calibrates on real frames. Give a dataset, a folder of frames or a video as `data`.")
    choice = LabelChoice(model=classes)
    frames = None if data is None else open_frames(Path(data), choice=choice)
    quantised = Int8Request.spread(*open_train_and_val(Path(data), choice)) if int8 and data else None
    request = Request(size and Size(*size), camera and Size(*camera), scores, frames, fp16=fp16, int8=quantised)
    exported = export_module(module, Description(classes, mean, std, channels, output_name), Path(folder), request)
    if exported.refusals:
        raise exported.refusals[0]
    return {variant: file.path for variant, file in exported.files.items()}


def export_module(
    module: nn.Module, description: Description, folder: Path, request: Request, progress: Progress = silent
) -> Exported:
    if not isinstance(module, nn.Module):
        raise InputError(f"The model is a {type(module).__name__}. Give an nn.Module.")
    module = copy.deepcopy(module.module if isinstance(module, nn.DataParallel) else module).cpu().float().eval()

    @torch.no_grad()
    def run(pixels: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
        return {name: tensor.numpy() for name, tensor in named_outputs(module(torch.from_numpy(pixels))).items()}

    card = try_out(description.card(request.size, request.frames), run, description.output_name, "torch")
    assert card.own is not None
    network = Logits(module, card.own)
    return export_network(network, card, folder, request, progress, checkpoint.to_bytes(network, card))


@dataclass(frozen=True)
class ZooWeights:
    """A state dict that another program saved, of a network that the zoo has."""

    path: Path
    key: str | None
    found: Mapping[str, state_dicts.StateDict]
    network: Network
    description: Description
    size: Size | None = None

    @classmethod
    def read(cls, path: Path, key: str | None, network: Network, given: Description) -> "ZooWeights":
        found = state_dicts.read_state_dicts(path)
        if not any(map(state_dicts.is_hackathon, found.values())):
            return cls(path, key, found, network, given)
        # It divides pixels by 255 and no more. It imports OpenCV, and names no channel order.
        labels, mean, std = given.labels or CITYSCAPES_34.labels, given.mean or (0, 0, 0), given.std or (1, 1, 1)
        renamed = {name: state_dicts.from_hackathon(tensors) for name, tensors in found.items()}
        return cls(
            path, key, renamed, network, Description(labels, mean, std, given.channels or "bgr"), _CITYSCAPES_SIZE
        )

    def export(self, folder: Path, request: Request, progress: Progress = silent) -> Exported:
        if registry.ZOO[self.network.name].task != "segmentation":
            raise InputError(
                "A state dict holds no anchors. Give the checkpoint that `ads train` wrote, or Darknet's files."
            )
        card = self.description.card(request.size or self.size, request.frames)
        registry.require_size(card.input.size)
        spec = replace(card.input, stride=registry.ZOO[self.network.name].stride)
        card, built = replace(card, network=self.network, input=spec), registry.build(self.network, len(card.labels))
        state_dicts.load_weights(built, self.found, self.path, self.key)
        return export_network(built, card, folder, request, progress, checkpoint.to_bytes(built, card))
