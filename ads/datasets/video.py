"""The frames of a video file."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ads.base import files
from ads.base.errors import InputError
from ads.datasets.dataset import Frames, Sample
from ads.imaging.images import Frame

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ts", ".webm"})

_MIN_SHARE_OF_HEADER = 0.9  # The header's count is an estimate, and may include frames that an edit has cut.


def open_video(path: Path) -> cv2.VideoCapture:
    # An absolute path, because FFmpeg reads a name such as "rtsp:x.mp4" as an address.
    capture = cv2.VideoCapture(files.as_text(path.absolute()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"Cannot read the video {path}. Replace it with a whole copy.")
    return capture


def decode_video(path: Path) -> Iterator[Frame]:
    """Every frame. Raises at the end if the file stops well short of what its header promises."""
    capture, count, reached_s = open_video(path), 0, 0.0
    promised, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    while (decoded := capture.read())[0]:
        count, reached_s = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        yield np.asarray(decoded[1], np.uint8)
    if not count:
        raise InputError(f"The video {path} has no frames. Replace it with a whole copy.")
    if max(count, reached_s * fps + 1) < _MIN_SHARE_OF_HEADER * promised:  # By time too, as the rate may vary.
        raise InputError(f"The video {path} ends after {count} of {promised:.0f} frames. Replace it with a whole copy.")


class VideoFile(Frames):
    """Decodes forwards only, since seeking lands on different frames in different codecs."""

    def __init__(self, path: Path) -> None:
        self.description, self._path = str(path), path
        self._length = sum(1 for _ in decode_video(path))
        self._capture, self._next = open_video(path), 0

    def __len__(self) -> int:
        return self._length

    def read(self, index: int) -> Sample:
        if index < self._next:
            self._capture, self._next = open_video(self._path), 0
        for _ in range(index - self._next):
            self._capture.grab()
        self._next = index + 1
        decoded, frame_bgr = self._capture.read()
        if not decoded:
            raise InputError(f"Cannot decode frame {index} of {self._path}. Replace it with a whole copy.")
        return Sample(f"{self._path.stem}-{index:06d}", np.asarray(frame_bgr, np.uint8))
