"""Keeps Python's garbage collector away from the many objects that importing PyTorch makes.

Both functions change the whole process, so only a process that `ads` has started may call them.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def never_collected() -> Iterator[None]:
    """Collect nothing during the block, and never look again at the objects that exist at its end."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def skip_collection_at_exit() -> None:
    """Leave the last objects to the operating system, which frees them most of a second sooner."""
    atexit.register(gc.freeze)
