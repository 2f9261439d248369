"""Decodes video files."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ads.base import files
from ads.base.errors import InputError
from ads.imaging.images import Frame

_MIN_SHARE_OF_HEADER = 0.9  # The header's count is an estimate, and may include frames that an edit has cut.


def open_video(path: Path) -> cv2.VideoCapture:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print its complaints beside our error.
    # The path is absolute, because FFmpeg reads a name such as "rtsp:x.mp4" as an address.
    capture = cv2.VideoCapture(files.as_text(path.absolute()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"Cannot read the video {path}. Replace it with a whole copy.")
    return capture


def decode_video(path: Path) -> Iterator[Frame]:
    """Yield every frame. Raises at the end if the file stops well short of what its header promises."""
    capture = open_video(path)
    promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    fps = capture.get(cv2.CAP_PROP_FPS)
    count = 0
    reached_s = 0.0
    while True:
        decoded, frame_bgr = capture.read()
        if not decoded:
            break
        count += 1
        reached_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        yield np.asarray(frame_bgr, np.uint8)
    if not count:
        raise InputError(f"The video {path} has no frames. Replace it with a whole copy.")
    if max(count, reached_s * fps + 1) < _MIN_SHARE_OF_HEADER * promised:  # By time too, as the rate may vary.
        raise InputError(f"The video {path} ends after {count} of {promised:.0f} frames. Replace it with a whole copy.")
