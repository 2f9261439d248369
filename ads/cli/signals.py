"""What the commands do when they are told to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_termination(action: Callable[[int], None], interrupt_too: bool = False) -> Iterator[None]:
    """Call `action` with the signal's number. One that is ignored, as under nohup, stays ignored."""
    names = ["SIGTERM", "SIGHUP", "SIGINT"] if interrupt_too else ["SIGTERM", "SIGHUP"]
    before = {
        number: signal.signal(number, lambda number, frame: action(number))
        for number in signal.Signals
        if number.name in names and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
