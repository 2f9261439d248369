"""Where results go. Each writer is a context that gives a function, and publishes its files only if all went well."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec

from ads.base import files
from ads.base.errors import InputError
from ads.heads.boxes.result import Detections
from ads.heads.mask.result import Segmentation
from ads.imaging.images import IMAGE_SUFFIXES, Frame, Mask, encode_image, resize_frame
from ads.predict.feeds import Feed

Result = Segmentation | Detections
Write = Callable[[int, Result], None]
"""Takes the frame's index in its feed, and its result."""

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_LINES = (".jsonl", ".ndjson")


@dataclass(frozen=True)
class Style:
    masks: bool = False
    """Images hold class ids, not overlays."""
    ids: Mask | None = None
    """What they hold for each class, if not its own id."""
    min_area: int = 1
    overwrite: bool = False

    def require_free(self, path: Path) -> None:
        if not self.overwrite and path.exists():
            raise InputError(f"{path} exists. Choose another -o, or pass --overwrite.")

    def picture(self, result: Result) -> Frame:
        if not self.masks or isinstance(result, Detections):
            return result.draw()
        return result.mask if self.ids is None else self.ids[result.mask]


def choose_writer(output: str, feed: Feed, style: Style) -> AbstractContextManager[Write]:
    """By the name's ending. Nothing is written until the context is entered."""
    if output == "-":
        return _lines(None, feed, style)
    if not output:
        raise InputError("-o is empty. Name a video, an image, a folder or a .jsonl file.")
    path = Path(output)
    suffix = path.suffix.lower()
    if path.is_dir() or output.endswith(("/", "\\")) or not suffix[1:2].isalpha():
        _require_apart(path, feed)
        return _folder(path, feed, style)
    files.require_writable_file(path)
    if path.exists() and any(path.samefile(file) for file in feed.files):
        raise InputError(f"{path} is the input. Choose another -o.")
    style.require_free(path)
    if suffix in _LINES:
        return _lines(path, feed, style)
    if suffix not in _CODECS and suffix not in IMAGE_SUFFIXES:
        kinds = ", ".join([*_CODECS, _LINES[0], ".png", ".jpg"])
        raise InputError(f"Cannot tell what to write to {path}. End its name with {kinds}; or with / for a folder.")
    if style.masks and suffix != ".png":
        raise InputError(f"Compression in {path} could change class ids. With --masks, write a .png or a folder.")
    if suffix in _CODECS:
        files.as_text(path.resolve())
        return _video(path, feed)
    if feed.count != 1:
        raise InputError(f"{path} can hold one frame, and {feed.description} has more. Write a folder or a video.")
    return _image(path, style)


def _require_apart(folder: Path, feed: Feed) -> None:
    files.require_writable_folder(folder)
    if feed.stem is None:
        if folder.exists() and any(map(folder.samefile, {path.parent for path in feed.files})):
            raise InputError(f"{folder} holds the input. Choose another -o.")
        seen: dict[str, Path] = {}
        for path in feed.files[: feed.count]:
            if (twin := seen.setdefault(path.stem.lower(), path)) != path:
                raise InputError(f"{twin} and {path} would both be written as {path.stem}.png. Rename one of them.")


@contextmanager
def _image(path: Path, style: Style) -> Iterator[Write]:
    with files.replacing(path) as draft, draft.open("wb") as file:
        yield lambda index, result: file.writelines([encode_image(style.picture(result), path.suffix)])


@contextmanager
def _folder(folder: Path, feed: Feed, style: Style) -> Iterator[Write]:
    def write(index: int, result: Result) -> None:
        style.require_free(folder / (name := f"{feed.name_of(index)}.png"))
        (Path(drafts) / name).write_bytes(encode_image(style.picture(result), ".png"))

    for index in range(feed.count or 1):
        style.require_free(folder / f"{feed.name_of(index)}.png")
    # On the same file system, so that moving the files is quick, and so that a failure leaves no new folder.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=files.nearest_existing(folder)) as drafts:
        yield write
        folder.mkdir(parents=True, exist_ok=True)
        for draft in Path(drafts).iterdir():
            draft.replace(folder / draft.name)


@contextmanager
def _lines(path: Path | None, feed: Feed, style: Style) -> Iterator[Write]:
    def write(index: int, result: Result) -> None:
        width, height = result.frame_size
        # A file's name need not be valid Unicode, and JSON must be.
        source = feed.source_of(index).encode(errors="backslashreplace").decode()
        record = {"source": source, "frame": index, "width": width, "height": height}
        file.write(msgspec.json.encode({**record, **result.as_record(style.min_area)}) + b"\n")
        file.flush()

    with ExitStack() as stack:
        file = stack.enter_context(stack.enter_context(files.replacing(path)).open("wb")) if path else sys.stdout.buffer
        yield write


@contextmanager
def _video(path: Path, feed: Feed) -> Iterator[Write]:
    writer, size, written, next_index = cv2.VideoWriter(), None, 0, 0

    def write(index: int, result: Result) -> None:
        nonlocal size, written, next_index
        if size is None:  # The first frame's, in even numbers as the codecs need.
            size = result.frame_size.rounded_up(2)
            codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
            if not writer.open(str(draft.absolute()), cv2.CAP_FFMPEG, codec, feed.fps, size):
                raise InputError(f"Cannot write {path} at {size}. Try an .avi, or a folder.")
        picture = resize_frame(result.draw(), size)
        # It also stands in for dropped frames, for at most a second, or a slow encoder would fall ever further behind.
        for _ in range(min(index + 1 - next_index, math.ceil(feed.fps))):
            writer.write(picture)
            written += 1
        next_index = index + 1

    with files.replacing(path) as draft:
        try:
            yield write
        finally:
            writer.release()
        # OpenCV does not report a failed write.
        if cv2.VideoCapture(str(draft.absolute()), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) < written:
            raise InputError(f"{path} could not be written in full. Check that the disk has room.")
