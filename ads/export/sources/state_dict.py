"""A state dict that another program saved, of a network that the zoo has."""

from dataclasses import replace
from pathlib import Path

from ads.base.errors import InputError
from ads.export.request import Request
from ads.export.sources.described import describe
from ads.export.sources.metadata import Metadata
from ads.export.sources.source import Source
from ads.heads.mask.settings import as_zoo_head
from ads.spec.frame import Size
from ads.spec.stated_input import NORMALISATIONS
from ads.system.installation import require_extra

TITLE = "a state dict"
OPTIONS: tuple[str, ...] = (
    "describe",
    "normalisation",
    "mean",
    "std",
    "channels",
    "weights_key",
    "model",
    "backbone",
    "options",
)

_CITYSCAPES_SIZE = Size(2048, 1024)


def recognises(request: Request) -> bool:
    return request.model is not None


def open_source(request: Request) -> Source:
    require_extra("export")
    from ads.export.sources.torch_source import TorchSource
    from ads.models import checkpoint, registry, state_dicts

    path = Path(request.source)
    network = registry.describe(str(request.model).lower(), request.backbone, request.options)
    entry = registry.ZOO[network.name]
    stored = state_dicts.read_state_dicts(path)
    if any(map(state_dicts.is_hackathon, stored.values())):
        stored = {key: state_dicts.from_hackathon(tensors) for key, tensors in stored.items()}
        request = _with_hackathon_defaults(request)
    described = describe(request, None, Metadata())
    card = described.card
    if entry.needs_anchors or card.has_several_heads:
        raise InputError(
            "A state dict holds no anchors, and has one head. Give the checkpoint that `ads train` wrote, "
            "Darknet's files, or your own module."
        )
    registry.require_size(card.input.size)
    card = replace(card, network=network, input=replace(card.input, stride=entry.stride))
    module = registry.build(network, len(card.labels)).eval()
    state_dicts.load_weights(module, stored, path, request.weights_key)
    card = replace(card, heads={name: as_zoo_head(head) for name, head in card.heads.items()})
    return TorchSource(
        module, request.settle(card), checkpoint.to_bytes(module, card), described.notes, input_is_described=True
    )


def _with_hackathon_defaults(request: Request) -> Request:
    """That entry divides pixels by 255 and no more. It names no channel order, so the user must."""
    given = request.description.input.over(NORMALISATIONS["unit"])
    has_labels = any(head.given_labels for head in request.description.heads.values())
    return replace(
        request,
        labels=request.labels if has_labels else "cityscapes-34",
        size=given.size or _CITYSCAPES_SIZE,
        normalisation=None,
        mean=given.mean,
        std=given.std,
    )
