"""How long jobs tell a caller where they are. The library itself never prints."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, float], None]
"""Called with the name of the current stage and the finished fraction of it."""


def silent(stage: str, fraction: float) -> None:
    """The `Progress` of a caller that shows none."""


def tracked(items: Sequence[T], stage: str, progress: Progress) -> Iterator[T]:
    """Yield `items`, reporting after each."""
    progress(stage, 0.0)
    for done, item in enumerate(items, start=1):
        yield item
        progress(stage, done / len(items))
