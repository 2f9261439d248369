"""What is common to the child processes that keep a runtime's crash or chatter away from the rest."""

import os
from typing import BinaryIO


def start_code(module: str) -> str:
    """Return code for `python -c` that calls the module's `main`."""
    # With `-m`, the working folder comes first on the path, where a `torch.py` would shadow torch.
    return f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"


def take_stdout() -> BinaryIO:
    """Return the pipe of stdout for our own messages, and send what runtimes print there to stderr."""
    channel = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    return channel


def crash_report(code: int, log: bytes) -> str:
    last_words = log.decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([f"Its process ended with code {code}", *last_words])
