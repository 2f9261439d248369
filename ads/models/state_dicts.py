"""Weights that other programs saved. No code in such a file is run, and every weight must find its place."""

import argparse
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ads.base.errors import InputError, first_line

StateDict = Mapping[str, Tensor]

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # From DataParallel and torch.compile, at any depth.
_HACKATHON = re.compile(r"encoder\.enco(\d)\.|deco(\d)\.")
_COUNTER = "num_batches_tracked"
_MAX_DEPTH = 3


def read_state_dicts(path: Path) -> dict[str, StateDict]:
    """Each dictionary of tensors in the file, by the keys that lead to it."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with torch.serialization.safe_globals(_harmless()):
            is_safetensors = path.suffix.lower() == ".safetensors"
            stored = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is no plain state dict: it is damaged, or holds objects that would run code to load. "
            "Where you trust it, save it again with torch.save(model.state_dict(), ...)."
        ) from error
    except Exception as error:  # A damaged archive fails in many ways.
        raise InputError(
            f"Cannot read the weights in {path} ({first_line(error)}). Give a whole state dict."
        ) from error
    found = dict(_state_dicts(stored, "", _MAX_DEPTH))
    if not found:
        raise InputError(f"{path} holds no state dict. Save one with torch.save(model.state_dict(), ...).")
    return found


def load_weights(network: nn.Module, found: Mapping[str, StateDict], path: Path, chosen: str | None = None) -> None:
    """From the one state dict that fits, under whatever prefix."""
    wanted = {_WRAPPERS.sub("", name): name for name in network.state_dict()}
    if not wanted:
        raise InputError(f"The network has no weights for {path} to fill. Check the factory.")
    readings = {
        f"{key}.{prefix}".strip("."): _without_prefix(tensors, prefix)
        for key, tensors in found.items()
        for prefix in _prefixes(tensors, next(iter(wanted)))
    }
    if chosen is not None and chosen not in readings:
        raise InputError(f"{path} has no weights under {chosen!r}. It has: {', '.join(map(repr, readings))}.")
    readings = readings if chosen is None else {chosen: readings[chosen]}
    misfits = {key: _misfits(tensors, wanted, network) for key, tensors in readings.items()}
    fitting = [key for key, problems in misfits.items() if not problems]
    if not fitting:
        problems = min(misfits.values(), key=len)
        raise InputError(
            f"The weights in {path} do not fit the network: {'; '.join(problems[:3])}"
            f"{f'; and {len(problems) - 3} more' * (len(problems) > 3)}. Build the network as it was trained."
        )
    first = readings[fitting[0]]
    if any(
        not torch.equal(tensor, readings[key].get(name, tensor))
        for key in fitting[1:]
        for name, tensor in first.items()
    ):
        raise InputError(
            f"{path} holds several sets of weights that fit: {', '.join(fitting)}. Choose one with --weights-key, "
            "or save it alone."
        )
    network.load_state_dict({**network.state_dict(), **{wanted[name]: tensor for name, tensor in first.items()}})


def is_hackathon(tensors: StateDict) -> bool:
    return any(name.endswith("encoder.enco1.0.weight") for name in tensors)


def from_hackathon(tensors: StateDict) -> StateDict:
    """Its stages count from 1, and its classifier is the end of the last one."""

    def stage(match: re.Match[str]) -> str:
        return f"encoder.{int(match[1]) - 1}." if match[1] else f"decoder.{int(match[2]) - 1}."

    return {_HACKATHON.sub(stage, name.replace("deco5.3.", "classifier.")): each for name, each in tensors.items()}


def _harmless() -> list[Any]:
    """What training scripts commonly save beside the weights: their options, and NumPy's numbers."""
    scalar = np.float64(0).__reduce__()[0]
    dtypes = [type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64")]
    return [argparse.Namespace, scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *dtypes]


def _state_dicts(stored: Any, key: str, depth: int) -> Iterator[tuple[str, StateDict]]:
    if not isinstance(stored, Mapping) or depth < 0:
        return
    tensors = {name: each for name, each in stored.items() if isinstance(name, str) and isinstance(each, Tensor)}
    if tensors:
        yield key, {_WRAPPERS.sub("", name): tensor for name, tensor in tensors.items()}
    for name, inner in stored.items():
        if isinstance(name, str):
            yield from _state_dicts(inner, f"{key}.{name}".lstrip("."), depth - 1)


def _prefixes(tensors: StateDict, first_name: str) -> list[str]:
    return [name.removesuffix(first_name) for name in tensors if f".{name}".endswith(f".{first_name}")] or [""]


def _without_prefix(tensors: StateDict, prefix: str) -> StateDict:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _misfits(tensors: StateDict, wanted: Mapping[str, str], network: nn.Module) -> list[str]:
    own = network.state_dict()
    shapes = {name: tuple(own[full].shape) for name, full in wanted.items()}
    return [
        *(
            f"{name} is {tuple(tensor.shape)}, not {shapes[name]}"
            for name, tensor in tensors.items()
            if shapes.get(name, tensor.shape) != tensor.shape
        ),
        *(f"{name} has no place in it" for name in tensors if name not in wanted),
        *(f"{name} is missing" for name in wanted if name not in tensors and not name.endswith(_COUNTER)),
    ]
