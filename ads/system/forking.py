"""A runtime's threads do not survive `fork`. In the child, using it or even freeing it would wait for them forever."""

import ctypes
import os
import weakref
from collections.abc import Iterable

from ads.base.errors import InferenceError

_FIX = "Start the process with multiprocessing's 'spawn' or 'forkserver', and call ads.load in it."

_first_user: dict[str, int] = {}
"""The process that first used each library."""
_owners: weakref.WeakSet[object] = weakref.WeakSet()


def claim(runtime_name: str, modules: Iterable[str]) -> None:
    for module in modules:
        if _first_user.setdefault(module, os.getpid()) != os.getpid():
            raise InferenceError(f"{runtime_name} was in use before a fork, and would hang in this process. {_FIX}")


def never_free_in_a_child(owner: object) -> None:
    _owners.add(owner)


def require_process(process: int) -> None:
    if os.getpid() != process:
        raise InferenceError(f"This model was loaded before a fork, and its threads did not come along. {_FIX}")


def _leak_owners() -> None:
    # A reference from Python would be dropped when the interpreter exits.
    for owner in _owners:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_owners)
