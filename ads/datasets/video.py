"""The frames of a video file."""

from pathlib import Path

import numpy as np

from ads.base.errors import InputError
from ads.datasets.dataset import Frames, Sample
from ads.imaging.video import decode_video, open_video


class VideoFile(Frames):
    """Decodes forwards only, since seeking lands on different frames in different codecs."""

    def __init__(self, path: Path) -> None:
        self.description = str(path)
        self._path = path
        self._length = sum(1 for _ in decode_video(path))
        self._capture = open_video(path)
        self._next = 0

    def __len__(self) -> int:
        return self._length

    def read(self, index: int) -> Sample:
        if index < self._next:
            self._capture = open_video(self._path)
            self._next = 0
        for _ in range(index - self._next):
            self._capture.grab()
        self._next = index + 1
        decoded, frame_bgr = self._capture.read()
        if not decoded:
            raise InputError(f"Cannot decode frame {index} of {self._path}. Replace it with a whole copy.")
        return Sample(f"{self._path.stem}-{index:06d}", np.asarray(frame_bgr, np.uint8))
