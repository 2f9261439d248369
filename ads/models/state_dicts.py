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

from ads.base.arguments import option
from ads.base.errors import InputError, first_line

StateDict = Mapping[str, Tensor]

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # From DataParallel and torch.compile, at any depth.
_HACKATHON = re.compile(r"encoder\.enco(\d)\.|deco(\d)\.")
_COUNTER = "num_batches_tracked"
_MAX_DEPTH = 3


def read_state_dicts(path: Path) -> dict[str, StateDict]:
    """Return each dictionary of tensors in the file, by the keys that lead to it."""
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
    """Fill the network from the one state dict that fits it, whatever prefix its keys have."""
    wanted = {_WRAPPERS.sub("", name): name for name in network.state_dict()}
    if not wanted:
        raise InputError(f"The network has no weights for {path} to fill. Check the factory.")
    readings = {}
    for key, tensors in found.items():
        for prefix in _prefixes(tensors, next(iter(wanted))):
            readings[f"{key}.{prefix}".strip(".")] = _without_prefix(tensors, prefix)
    if chosen is not None:
        if chosen not in readings:
            raise InputError(f"{path} has no weights under {chosen!r}. It has: {', '.join(map(repr, readings))}.")
        readings = {chosen: readings[chosen]}
    misfits = {key: _misfits(tensors, wanted, network) for key, tensors in readings.items()}
    fitting = [key for key, problems in misfits.items() if not problems]
    if not fitting:
        problems = min(misfits.values(), key=len)
        listed = "; ".join(problems[:3])
        if len(problems) > 3:
            listed += f"; and {len(problems) - 3} more"
        raise InputError(
            f"The weights in {path} do not fit the network: {listed}. Build the network as it was trained."
        )
    first = readings[fitting[0]]
    if not all(_agree(first, readings[key]) for key in fitting[1:]):
        raise InputError(
            f"{path} holds several sets of weights that fit: {', '.join(fitting)}. "
            f"Choose one with {option('weights_key')}, or save it alone."
        )
    network.load_state_dict({**network.state_dict(), **{wanted[name]: tensor for name, tensor in first.items()}})


def is_hackathon(tensors: StateDict) -> bool:
    return any(name.endswith("encoder.enco1.0.weight") for name in tensors)


def from_hackathon(tensors: StateDict) -> StateDict:
    """Rename the hackathon SegNet's weights. Its stages count from 1, and its classifier ends the last one."""

    def stage(match: re.Match[str]) -> str:
        return f"encoder.{int(match[1]) - 1}." if match[1] else f"decoder.{int(match[2]) - 1}."

    return {_HACKATHON.sub(stage, name.replace("deco5.3.", "classifier.")): each for name, each in tensors.items()}


def _harmless() -> list[Any]:
    """List the types that training scripts commonly save beside the weights: their options, and NumPy's numbers."""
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


def _agree(first: StateDict, second: StateDict) -> bool:
    return all(torch.equal(tensor, second.get(name, tensor)) for name, tensor in first.items())


def _prefixes(tensors: StateDict, first_name: str) -> list[str]:
    return [name.removesuffix(first_name) for name in tensors if f".{name}".endswith(f".{first_name}")] or [""]


def _without_prefix(tensors: StateDict, prefix: str) -> StateDict:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _misfits(tensors: StateDict, wanted: Mapping[str, str], network: nn.Module) -> list[str]:
    own = network.state_dict()
    shapes = {name: tuple(own[full].shape) for name, full in wanted.items()}
    problems = []
    for name, tensor in tensors.items():
        if name in shapes and tensor.shape != shapes[name]:
            problems.append(f"{name} is {tuple(tensor.shape)}, not {shapes[name]}")
    problems += [f"{name} has no place in it" for name in tensors if name not in wanted]
    problems += [f"{name} is missing" for name in wanted if name not in tensors and not name.endswith(_COUNTER)]
    return problems
