"""Checkpoints: a safetensors file with the card in its header. Loading one runs no code from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import nn

from ads.base import files
from ads.base.errors import InputError, first_line
from ads.models import own, registry
from ads.spec.card import METADATA_KEY, Card

NAME = "model.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    network: nn.Module
    card: Card


def to_bytes(network: nn.Module, card: Card) -> bytes:
    return state_to_bytes(network.state_dict(), card)


def state_to_bytes(weights: Mapping[str, torch.Tensor], card: Card) -> bytes:
    """Each tensor is copied, since safetensors refuses those that share memory."""
    state = weights.items()
    tensors = {name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state}
    return safetensors.torch.save(tensors, {METADATA_KEY: card.to_json()})


def save(path: Path, network: nn.Module, card: Card) -> None:
    files.write_bytes(path, to_bytes(network, card))


def locate(path: Path) -> Path:
    """A checkpoint, or the one in a run's folder."""
    return path / NAME if path.is_dir() else path


def read_card(path: Path) -> Card:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the model.safetensors that `ads train` wrote.")
    try:
        with safetensors.safe_open(path, framework="pt") as stored:
            metadata = stored.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(
            f"{path} is truncated or is no safetensors file ({first_line(error)}). "
            "Give a whole copy of the model.safetensors that `ads train` wrote."
        ) from error
    if METADATA_KEY not in metadata:
        raise InputError(f"{path} has no ads card. Give the model.safetensors that `ads train` wrote.")
    return Card.from_json(metadata[METADATA_KEY], path)


def load(path: Path, factory: str | None = None) -> Checkpoint:
    """The network in eval mode, on the CPU. The weights of a user's own module need its `factory`."""
    card = read_card(path)
    with torch.random.fork_rng(devices=[]):  # Initialising weights must not move the caller's seed.
        if card.own is not None and factory is not None:
            network: nn.Module = own.Logits(own.call_factory(factory).cpu().float(), card.own)
        elif card.network is not None:
            network = registry.build(card.network, len(card.labels))
        else:
            raise InputError(f"The card in {path} names no network. Give a checkpoint that `ads train` wrote.")
    try:
        network.load_state_dict(safetensors.torch.load_file(path), strict=True)
    except RuntimeError as error:
        fix = f"{factory}. Name the factory that was exported" if card.own else f"{card.network}. Copy the file again"
        raise InputError(f"The weights in {path} do not fit {fix}.") from error
    return Checkpoint(network.eval(), card)
