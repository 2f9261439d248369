"""A user's own module. Its code is imported only when the user names it, and never because a file does."""

import importlib
import sys
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ads.base.errors import InputError, first_line


def call_factory(factory: str) -> nn.Module:
    """Return the module at `pkg.module:name` or `path/file.py:name`. A function there is called without arguments."""
    place, _, name = factory.rpartition(":")
    if not (place and name):
        raise InputError(f"{factory!r} names no factory. Write pkg.module:function, or file.py:function.")
    is_file = place.endswith(".py")
    module_name = Path(place).stem if is_file else place
    folder = Path(place).parent if is_file else Path()
    entry = str(folder.resolve())
    if entry not in sys.path:
        sys.path.insert(0, entry)
    try:
        module = importlib.import_module(module_name)
        if is_file and not Path(place).samefile(module.__file__ or ""):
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
    """Name each tensor of an answer by its key or place, with dots between levels. A lone tensor has the empty name."""
    if isinstance(answer, Tensor):
        return {"": answer}
    parts = answer._asdict() if hasattr(answer, "_asdict") else answer
    if isinstance(parts, list | tuple):
        parts = dict(enumerate(parts))
    if not isinstance(parts, Mapping):
        return {}
    outputs = {}
    for key, part in parts.items():
        for name, tensor in named_outputs(part).items():
            outputs[f"{key}.{name}".rstrip(".")] = tensor
    return outputs
