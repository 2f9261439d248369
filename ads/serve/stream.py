"""Captures frames in a thread of its own while the model works on the one before."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np

from ads.base.errors import InputError
from ads.imaging.images import Frame
from ads.system.forking import require_process

Keep = Literal["all", "newest"]

_READ_AHEAD = 2
_CLOSE_TIMEOUT_S = 2.0  # A camera that hangs in its read must not hang the program.


class Stream(Iterator[Any]):
    """Made by `Model.stream`. After an error from one frame, the next one can be asked for."""

    def __init__(self, predict: Callable[[Frame], Any], frames: Iterable[Frame], keep: Keep) -> None:
        if keep not in ("all", "newest"):
            raise InputError(f"keep is {keep!r}. Give 'all' or 'newest'.")
        try:
            source = iter(frames)
        except TypeError as error:
            raise InputError(
                f"A stream needs an iterable of frames, not a {type(frames).__name__}. "
                "Wrap a camera in a generator that yields what it reads."
            ) from error
        self._predict = predict
        self._capture = _Capture(source, keep)
        # The thread does not refer to this object, so a loop that is left with `break` stops it too.
        self._stop = weakref.finalize(self, self._capture.stop)
        self._capture.start()

    @property
    def dropped(self) -> int:
        """How many frames a newer one has replaced so far."""
        return self._capture.dropped

    def __next__(self) -> Any:
        index, frame_bgr = self._capture.take()
        return self._predict(frame_bgr).of_frame(frame_bgr, index)

    def close(self) -> None:
        """Stop capturing, and wait for a read that is under way, so that the camera can be released."""
        self._stop()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Capture(threading.Thread):
    def __init__(self, frames: Iterator[Frame], keep: Keep) -> None:
        super().__init__(name="ads-capture", daemon=True)
        self.dropped = 0
        self._process = os.getpid()
        self._frames = frames
        self._keep = keep
        self._waiting: deque[tuple[int, Frame]] = deque()
        self._changed = threading.Condition()
        self._ended = False
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            for index, frame_bgr in enumerate(self._frames):
                # Camera drivers reuse their buffers. Anything but an array is left for `predict` to refuse.
                if not self._put(index, frame_bgr.copy() if isinstance(frame_bgr, np.ndarray) else frame_bgr):
                    break
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _put(self, index: int, frame_bgr: Frame) -> bool:
        """Returns whether another frame is wanted."""
        with self._changed:
            if not self._ended:
                if self._keep == "newest":
                    self.dropped += len(self._waiting)
                    self._waiting.clear()
                self._waiting.append((index, frame_bgr))
                self._changed.notify_all()
                self._changed.wait_for(lambda: len(self._waiting) < _READ_AHEAD)
            return not self._ended

    def take(self) -> tuple[int, Frame]:
        """The source's error comes after the frames that it gave before."""
        require_process(self._process)
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if self._waiting:
                self._changed.notify_all()
                return self._waiting.popleft()
            error, self._error = self._error, None
        raise error or StopIteration

    def stop(self) -> None:
        if os.getpid() != self._process:
            return
        with self._changed:
            self._ended = True
            self._waiting.clear()
            self._changed.notify_all()
        if self is not threading.current_thread():  # The garbage collector may run in any thread.
            self.join(_CLOSE_TIMEOUT_S)
