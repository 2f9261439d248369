"""Decodes video files through PyAV, with their real timestamps, and refuses those that are damaged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.base.text import counted
from ads.imaging.images import Frame
from ads.spec.frame import MAX_SIDE, Size
from ads.system.installation import require_extra

WHOLE_VIDEO_CHECK = "whole_video"
"""Waive this to take what a damaged video still has."""
DEFAULT_INTERVAL_S = 0.1

_HOLE_INTERVALS = 10
_DROP_INTERVALS = 1.75  # A longer step than this many usual ones has lost a frame.
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_TRANSPORT_SYNC = b"G"  # It starts each packet, after any time code.
# A playlist could otherwise make FFmpeg open other files, or addresses.
_OPENING = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv"}
_DECODING = {"max_pixels": str((MAX_SIDE + 64) ** 2)}


@dataclass(frozen=True)
class VideoFrame:
    """A frame that is decoded, but not yet converted."""

    time_s: float
    decoded: Any

    def picture_bgr(self) -> Frame:
        """Return it upright, as a player shows it."""
        picture_bgr = self.decoded.to_ndarray(format="bgr24", threads=1)
        return np.ascontiguousarray(np.rot90(picture_bgr, round(self.decoded.rotation / 90)))


class Video:
    """Opening one reads its timestamps. Damage shows when `frames` reaches it."""

    def __init__(self, path: Path, takes_damage: bool = False) -> None:
        require_extra("video")
        self.path = path
        self._takes_damage = takes_damage
        self._damage: list[str] = []
        self._dropped: list[float] = []
        with self._opened(lambda problem: None) as (container, stream):
            size = Size(stream.codec_context.width, stream.codec_context.height)
            if max(size) > MAX_SIDE:
                raise InputError(f"The video {path} is {size}. Keep each side within {MAX_SIDE} pixels.")
            packets = _packets(container, stream, lambda problem: None)
            stored = [(_stamp(each), each.dts, each.is_discard) for each in packets if each.size]
            stamps = [stamp for stamp, _, is_discarded in stored if not is_discarded]
            steps = np.diff(np.unique([stamp for stamp in stamps if stamp is not None]))
            self.count = len(stamps)
            """The frames that the container has."""
            self.interval_s = float(np.median(steps) * stream.time_base) if len(steps) else DEFAULT_INTERVAL_S
            """The median time from one frame to the next."""
            self._is_cut = self._ends_too_soon(container, stream, [dts for _, dts, _ in stored if dts is not None])

    @property
    def is_damaged(self) -> bool:
        return bool(self._damage)

    @property
    def notes(self) -> list[str]:
        """Say what the last reading has found wanting."""
        notes = []
        if self._damage:
            more = f", and has {counted(len(self._damage) - 1, 'more fault')}" if len(self._damage) > 1 else ""
            notes.append(f"The video {self.path} {self._damage[0]}{more}. The frames that it still has were used.")
        if self._dropped:
            notes.append(
                f"The video {self.path} has {counted(len(self._dropped), 'short gap')}, the first after "
                f"{self._dropped[0]:.3f} s. Its recorder dropped frames, or its rate varies."
            )
        return notes

    def frames(self) -> Iterator[VideoFrame]:
        """Yield every frame. Raises `InputError` at the first damage, unless that is to be taken."""
        self._damage = []
        self._dropped = []
        count = 0
        last_s: float | None = None

        def report(problem: str) -> None:
            place = "at its start" if last_s is None else f"after frame {count - 1}, at {last_s:.3f} s"
            self._damage.append(f"is damaged {place} ({problem})")
            if not self._takes_damage:
                raise InputError(
                    f"The video {self.path} {self._damage[0]}. Replace it with a whole copy, or take what is there "
                    f"with {option('waive', WHOLE_VIDEO_CHECK)}."
                )

        with self._opened(report) as (container, stream):
            for decoded in _decoded(container, stream, report):
                stamp = _stamp(decoded)
                time_s = (last_s or 0) + self.interval_s if stamp is None else float(stamp * stream.time_base)
                # AVI has no timestamps. It says that a stream starts late by holding its first frame.
                if last_s is not None and (count > 1 or container.format.name != "avi"):
                    self._check_step(last_s, time_s, report)
                yield VideoFrame(time_s, decoded)
                last_s = time_s
                count += 1
            if last_s is None:
                raise InputError(f"The video {self.path} has no frames. Replace it with a whole copy.")
            if self._is_cut:
                report("its end is cut off")

    def _check_step(self, last_s: float, time_s: float, report: Callable[[str], None]) -> None:
        intervals = round((time_s - last_s) / self.interval_s, 2)
        if abs(intervals) > _HOLE_INTERVALS:
            report(f"its time jumps by {time_s - last_s:.3f} s, where a frame lasts {self.interval_s:.3f}")
        elif intervals > _DROP_INTERVALS:
            self._dropped.append(last_s)

    def _ends_too_soon(self, container: Any, stream: Any, decoding_times: list[int]) -> bool:
        """The demuxers of these containers are silent about a cut that falls between two frames."""
        if container.format.name == "mpegts":
            return not _ends_with_a_transport_packet(self.path)
        if not decoding_times:
            return False
        step = self.interval_s / stream.time_base
        if container.format.name == "avi":
            return bool(max(decoding_times) + _DROP_INTERVALS * step < stream.frames)
        if "mov" not in container.format.name or not stream.duration:
            return False
        missing_steps = (stream.duration - (max(decoding_times) - min(decoding_times))) / step
        if stream.frames:  # An edit list may leave frames out, but it then shortens the duration too.
            return bool(len(decoding_times) < stream.frames and missing_steps > _DROP_INTERVALS)
        return bool(missing_steps > _HOLE_INTERVALS)  # A file in fragments does not count its frames.

    @contextmanager
    def _opened(self, report: Callable[[str], None]) -> Iterator[tuple[Any, Any]]:
        import av

        problems: list[str] = []
        container = None
        # Before release 19, PyAV fails on a title that is not UTF-8. Python 3.10, which a Jetson has, stops at 17.
        leniency: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
        with _reporting(problems.append):
            address = f"file:{files.as_text(self.path.absolute())}"
            container = av.open(address, container_options=_OPENING, options=_DECODING, **leniency)
        if container is None:
            raise InputError(f"Cannot read the video {self.path} ({problems[0]}). Replace it with a whole copy.")
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{self.path} holds no video that can be decoded. Give another file.")
            container.flags &= ~av.container.Flags.gen_pts.value  # It would give each frame of an AVI the next's time.
            stream.codec_context.options = dict(_DECODING)
            stream.codec_context.thread_count = 1  # What other threads log could not be told from another video's.
            for problem in problems:
                report(problem)
            yield container, stream


def _ends_with_a_transport_packet(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - max(_TRANSPORT_PACKET_BYTES), 0))
        end = file.read()
    return any(size % length == 0 and _TRANSPORT_SYNC in end[-length:][:5] for length in _TRANSPORT_PACKET_BYTES)


def _stamp(packet_or_frame: Any) -> int | None:
    return packet_or_frame.dts if packet_or_frame.pts is None else packet_or_frame.pts


def _packets(container: Any, stream: Any, report: Callable[[str], None]) -> Iterator[Any]:
    packets = container.demux(stream)
    while True:
        packet = None
        with _reporting(report):
            packet = next(packets, None)
        if packet is None:
            return
        if packet.is_corrupt:
            report("a part of a frame is missing")
        yield packet


def _decoded(container: Any, stream: Any, report: Callable[[str], None]) -> Iterator[Any]:
    for packet in _packets(container, stream, report):
        frames = []
        with _reporting(report):
            frames = packet.decode()
        for frame in frames:
            if frame.is_corrupt:
                report("a frame is corrupt")
            yield frame


@contextmanager
def _reporting(report: Callable[[str], None]) -> Iterator[None]:
    """Hand each error that FFmpeg logs or raises in the block to `report`, once the block has ended."""
    import av

    if av.logging.get_level() is None:  # By default PyAV discards the log.
        av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    raised = []
    with av.logging.Capture() as logs:
        try:
            yield
        except av.FFmpegError as error:
            raised.append(str(error.strerror))
        except IndexError:  # PyAV raises this when a stream appears that the header did not have.
            raised.append("it has a stream that its header lacks")
    for problem in [*(text.strip(" .\n") for level, _, text in logs if level <= av.logging.ERROR), *raised]:
        report(problem)
