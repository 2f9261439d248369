"""Encodes pictures through PyAV, each at its own time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from ads.base import files
from ads.base.errors import InputError
from ads.imaging.images import Frame, resize_frame, size_of
from ads.spec.frame import Size


@dataclass(frozen=True)
class _Encoding:
    container: str
    codec: str = "libx264"
    codec_options: dict[str, str] = field(default_factory=lambda: {"preset": "superfast", "crf": "20", "bf": "0"})
    container_options: dict[str, str] = field(default_factory=dict)
    has_fixed_rate: bool = False


ENCODINGS = {
    ".mp4": _Encoding("mp4", container_options={"movflags": "faststart"}),
    ".mov": _Encoding("mov", container_options={"movflags": "faststart"}),
    ".mkv": _Encoding("matroska"),
    ".webm": _Encoding("webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"}),
    ".avi": _Encoding("avi", has_fixed_rate=True),
}
"""The encoding for each suffix of a file. Browsers play MP4 and WebM."""

_TICK_S = Fraction(1, 90_000)
_MAX_STEP_S = 3600
_MIN_RATE_HZ = 0.01
_MAX_RATE_HZ = 1000
_MAX_RATE_DENOMINATOR = 1001  # NTSC's rate is 30000/1001.


@contextmanager
def writing_video(path: Path, interval_s: float) -> Iterator[Callable[[Frame, float], None]]:
    """Yield a function that adds a BGR picture at a time in seconds. The file appears only if the block succeeds.

    The video starts at 0, and `interval_s` is the usual time between two pictures. Raises `InputError` if the file
    cannot be written.
    """
    import av

    encoding = ENCODINGS[path.suffix.lower()]
    with files.replacing(path) as draft:
        try:
            address = f"file:{files.as_text(draft.absolute())}"
            with av.open(address, "w", encoding.container, container_options=encoding.container_options) as container:
                encoder = _Encoder(container, encoding, interval_s)
                yield encoder.add
                encoder.finish()
        except av.FFmpegError as error:
            raise InputError(f"Cannot write {path} ({error.strerror}). Check the disk, or write a folder.") from error


class _Encoder:
    def __init__(self, container: Any, encoding: _Encoding, interval_s: float) -> None:
        rate_hz = min(max(1 / interval_s, _MIN_RATE_HZ), _MAX_RATE_HZ)
        rate = Fraction(rate_hz).limit_denominator(_MAX_RATE_DENOMINATOR)
        self._container = container
        self._stream = container.add_stream(encoding.codec, rate, options=dict(encoding.codec_options))
        self._tick_s = 1 / rate if encoding.has_fixed_rate else _TICK_S
        self._stream.time_base = self._tick_s
        self._stream.codec_context.time_base = self._tick_s
        self._interval_s = interval_s
        self._size: Size | None = None
        self._last_s = 0.0
        self._elapsed_s = 0.0
        self._last_ticks = -1

    def add(self, picture_bgr: Frame, time_s: float) -> None:
        import av

        if self._size is None:  # The first picture sets the size. The codecs need even sides.
            self._size = size_of(picture_bgr).rounded_up(2)
            codec = self._stream.codec_context
            codec.width, codec.height = self._size
            codec.colorspace = av.video.reformatter.Colorspace.ITU601
        else:
            step_s = time_s - self._last_s
            if not 0 < step_s <= _MAX_STEP_S:  # The source's clock was reset.
                step_s = self._interval_s
            self._elapsed_s += step_s
        self._last_s = time_s
        ticks = round(self._elapsed_s / self._tick_s)
        self._last_ticks = max(ticks, self._last_ticks + 1)  # No two frames may share a timestamp.
        frame = av.VideoFrame.from_ndarray(resize_frame(picture_bgr, self._size), format="bgr24")
        frame.time_base = self._tick_s
        frame.pts = self._last_ticks
        self._write(self._stream.encode(frame))

    def finish(self) -> None:
        self._write(self._stream.encode())

    def _write(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = round(self._interval_s / packet.time_base)  # Or a player would cut the last frame off.
            self._container.mux(packet)
