"""A user's own module. Its code is imported only when the user names it, and never because a file does."""

import importlib
import sys
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ads.base.errors import InputError, first_line
from ads.models.layers import resize
from ads.spec.card import MIN_PROBABILITY, Own


def call_factory(factory: str) -> nn.Module:
    """`pkg.module:name` or `path/file.py:name`, where the name is a module or makes one from no arguments."""
    place, _, name = factory.rpartition(":")
    if not (place and name):
        raise InputError(f"{factory!r} names no factory. Write pkg.module:function, or file.py:function.")
    folder, module_name = (Path(place).parent, Path(place).stem) if place.endswith(".py") else (Path(), place)
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)
    try:
        module = importlib.import_module(module_name)
        if place.endswith(".py") and not Path(place).samefile(module.__file__ or ""):
            raise ImportError(f"another module is called {module_name}, so rename the file")
        found: Any = reduce(getattr, name.split("."), module)
        network = found if isinstance(found, nn.Module) else found()
    except (Exception, SystemExit) as error:  # Anything may happen in a user's code.
        raise InputError(
            f"{factory} failed ({type(error).__name__}: {first_line(error)}). It must be importable from this folder, "
            "take no arguments, and return an nn.Module."
        ) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{factory} returned a {type(network).__name__}. Make it return an nn.Module.")
    return network


def named_outputs(answer: Any) -> dict[str, Tensor]:
    """By key or by place, with dots where they are nested. A lone tensor has the empty name."""
    if isinstance(answer, Tensor):
        return {"": answer}
    parts = answer._asdict() if hasattr(answer, "_asdict") else answer
    items = parts.items() if isinstance(parts, Mapping) else enumerate(parts) if isinstance(parts, list | tuple) else ()
    return {f"{key}.{name}".rstrip("."): each for key, part in items for name, each in named_outputs(part).items()}


class Logits(nn.Module):
    """Makes a module answer as the zoo does: one logit for each class, at the size of its input."""

    def __init__(self, model: nn.Module, own: Own) -> None:
        super().__init__()
        self.model, self._own = model, own

    def forward(self, pixels: Tensor) -> Tensor:
        scores = named_outputs(self.model(pixels))[self._own.output or ""]
        if scores.ndim == 3:
            scores = scores[:, None]
        elif self._own.output_layout == "nhwc":
            scores = scores.permute(0, 3, 1, 2)
        if scores.shape[-2:] != pixels.shape[-2:]:
            scores = resize(scores, pixels.shape[-2:])
        are_shares = self._own.values == "probabilities"
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores if are_shares else torch.zeros_like(scores), scores], dim=1)
        return scores.clamp(min=MIN_PROBABILITY).log() if are_shares else scores
