"""What is common to the child processes that keep a runtime's crash or chatter away from the rest."""

import os
from typing import BinaryIO


def start_code(module: str) -> str:
    """For `python -c`. With `-m`, the working folder comes first on the path, where a `torch.py` would shadow torch."""
    return f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"


def take_stdout() -> BinaryIO:
    """Runtimes print to stdout, so our messages take its pipe and their lines go to stderr."""
    channel = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    return channel


def crash_report(code: int, log: bytes) -> str:
    last_words = log.decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([f"Its process ended with code {code}", *last_words])
