"""Intel Extension for PyTorch, on the CPU. Intel has archived it at 2.8."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import torch

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import UnavailableError, first_line
from ads.heads.registry import heads_of
from ads.runtimes.adapter import Settings
from ads.runtimes.pytorch.eager import Eager, limited_threads
from ads.runtimes.pytorch.source import load_source
from ads.system import processor
from ads.system.quiet import quietly

_MODULE = "intel_extension_for_pytorch"


def require_ipex() -> None:
    """Import IPEX, but compare the versions first: on any torch but its own, importing it ends the process."""
    ours, theirs = (".".join(metadata.version(name).split(".")[:2]) for name in ("torch", _MODULE))
    if ours != theirs:
        raise UnavailableError(
            f"IPEX {theirs} needs torch {theirs}, and this environment has torch {ours}. Intel has archived IPEX, so "
            "use openvino or onnxruntime; or give IPEX an environment of its own with `make install-ipex`, and "
            f"name that to bench with {option('python')}, as ipex=.venv-ipex."
        )
    if _MODULE in sys.modules:
        return
    try:
        with quietly(), _muted_stderr():
            importlib.import_module(_MODULE)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"IPEX does not import ({first_line(error)}). Reinstall it, or use openvino.") from error


def open_ipex(file: ModelFile, settings: Settings) -> Eager:
    """Optimise, trace and freeze the network. `optimize` alone only packs the weights, and fuses nothing."""
    in_bf16 = settings.precision == "bf16"
    if in_bf16 and not processor.has_bf16():
        raise UnavailableError("This CPU has no bf16 instructions, which IPEX needs. Leave out the precision bf16.")
    network = load_source(file).to(memory_format=torch.channels_last)
    pixels = torch.zeros(1, 3, *file.card.input.padded_size[::-1]).contiguous(memory_format=torch.channels_last)
    with quietly(), torch.no_grad(), limited_threads(settings.threads):
        dtype = torch.bfloat16 if in_bf16 else torch.float32
        optimised = importlib.import_module(_MODULE).optimize(network, dtype=dtype)
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16, cache_enabled=False):
            frozen = torch.jit.freeze(torch.jit.trace(optimised, pixels, check_trace=False))
        heads = heads_of(file.card)
        adapter = Eager(frozen, file.card.input, heads, settings.threads, layout=torch.channels_last, in_bf16=in_bf16)
        adapter.warm_up(2)  # TorchScript profiles the first run, and fuses in the second.
    return adapter


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """Mute the descriptor of stderr, to which torch's C++ reports each kernel that IPEX replaces on import."""
    before = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(before, 2)
        os.close(before)
