"""A user's own PyTorch module, or the factory that makes it."""

import copy
import os

import numpy as np
from numpy.typing import NDArray

from ads.artifact.tensors import Outputs
from ads.base.errors import InputError
from ads.export.request import Request
from ads.export.sources import metadata
from ads.export.sources.described import DESCRIBING_OPTIONS, describe
from ads.export.sources.source import Source
from ads.export.sources.trial_run import try_out
from ads.runtimes.source_graph import as_own_input
from ads.spec.origin import Own
from ads.system.installation import require_extra

TITLE = "your own module"
OPTIONS: tuple[str, ...] = (*DESCRIBING_OPTIONS, "weights", "weights_key")


def recognises(request: Request) -> bool:
    return request.path is None or (":" in request.path.name and not request.path.exists())


def open_source(request: Request) -> Source:
    require_extra("export")
    import torch

    from ads.export.sources.torch_source import TorchSource
    from ads.heads.in_torch import OwnNetwork
    from ads.models import checkpoint, own, state_dicts

    module = request.source if request.path is None else own.call_factory(os.fspath(request.source))
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"The model is a {type(module).__name__}. Give an nn.Module, or the path of a model.")
    if isinstance(module, torch.nn.DataParallel):
        module = module.module
    module = copy.deepcopy(module).cpu().float().eval()  # The caller's is left as it was.
    if request.weights is not None:
        stored = state_dicts.read_state_dicts(request.weights)
        state_dicts.load_weights(module, stored, request.weights, request.weights_key)

    described = describe(request, Own("torch"), metadata.of_module(module))

    @torch.no_grad()
    def run(pixels: NDArray[np.float32]) -> Outputs:
        outputs = own.named_outputs(module(torch.from_numpy(as_own_input(pixels, described.card.own))))
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    card, notes = try_out(described, run, request.describe)
    network = OwnNetwork(module, card).eval()
    return TorchSource(
        network, request.settle(card), checkpoint.to_bytes(network, card), notes, input_is_described=True
    )
