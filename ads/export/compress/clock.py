"""Bounds the time of a search. Every long step reports its progress, and so can be stopped there."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ads.base.progress import Progress


class TimeUpError(BaseException):
    """Like an interrupt, it passes through code that catches the errors of other libraries."""


@dataclass
class Clock:
    seconds: float
    shown: Progress
    began_s: float = field(default_factory=time.monotonic)
    _is_strict: bool = True

    @property
    def left_s(self) -> float:
        return self.began_s + self.seconds - time.monotonic()

    @contextmanager
    def lenient(self) -> Iterator[None]:
        """Let the steps inside finish, however late it is."""
        self._is_strict = False
        try:
            yield
        finally:
            self._is_strict = True

    def progress(self, stage: str, fraction: float) -> None:
        if self._is_strict and self.left_s <= 0:
            raise TimeUpError
        self.shown(stage, fraction)
