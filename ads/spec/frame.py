"""Sizes, and how a frame becomes the network's input."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ads.base.arguments import is_number
from ads.base.errors import InputError

MAX_SIDE = 8192
LETTERBOX_GREY = 127
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Channels = tuple[float, float, float]
SizeLike = str | tuple[int, int]
"""Either "640x360" or (640, 360)."""

_MAX_STATISTIC = 2


class Size(NamedTuple):
    """Width by height, as cameras are named."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @classmethod
    def parse(cls, given: object) -> "Size":
        """Read text such as "480x360", or a pair of whole numbers."""
        text = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
        if match is None:
            raise InputError(f"{given!r} is not a size. Write width x height, such as 480x360.")
        return cls(int(match[1]), int(match[2])).checked()

    def checked(self) -> "Size":
        if not 1 <= min(self) <= max(self) <= MAX_SIDE:
            raise InputError(f"The size {self} is out of range. Keep each side between 1 and {MAX_SIDE}.")
        return self

    def at_most(self, width: int) -> "Size":
        if self.width <= width:
            return self
        return Size(width, max(1, round(self.height * width / self.width)))

    def rounded_up(self, multiple: int) -> "Size":
        return Size(self.width + -self.width % multiple, self.height + -self.height % multiple)


def optional_size(given: object) -> Size | None:
    return None if given is None else Size.parse(given)


def optional_channels(title: str, given: Any) -> Channels | None:
    """Check a mean or a std. One number stands for all three channels."""
    if given is None:
        return None
    values = list(given) if isinstance(given, Iterable) else [given]
    if len(values) == 1:
        values = values * 3
    if len(values) != 3 or not all(map(is_number, values)):
        raise InputError(f"{title} is {given!r}. Give three numbers, for red, green and blue.")
    if max(map(abs, values)) > _MAX_STATISTIC:
        raise InputError(f"{title} is {given!r}. Give three values for pixels in 0..1: divide by 255.")
    red, green, blue = map(float, values)
    return red, green, blue


@dataclass(frozen=True)
class Input:
    """How a frame becomes the network's input. The steps come in the order of the fields."""

    size: Size
    resize: Literal["stretch", "letterbox"] = "stretch"
    """A letterbox keeps the frame's shape, in the middle of mid-grey."""
    interpolation: Literal["bilinear"] = "bilinear"
    camera: Size | None = None
    """If set, the graph takes frames of this size and resizes them itself, in float."""
    channels: Literal["rgb", "bgr"] = "rgb"
    mean: Channels = IMAGENET_MEAN
    """Like `std`, it is in the order of `channels`, for pixels scaled to 0..1."""
    std: Channels = IMAGENET_STD
    stride: int = 1
    """Zeros are added below and to the right, up to a multiple of this."""

    def __post_init__(self) -> None:
        self.size.checked()
        self.frame_size.checked()
        if self.stride < 1 or min(self.std) <= 0:
            raise InputError("The stride and each std must be above zero.")

    @property
    def frame_size(self) -> Size:
        """The size of the frame that the graph takes, and of the mask that it returns."""
        return self.camera or self.size

    @property
    def padded_size(self) -> Size:
        return self.size.rounded_up(self.stride)

    def place(self, frame: Size) -> tuple[Size, int, int]:
        """Return the size, the left and the top that a frame gets within the one that the graph takes."""
        if self.camera is not None:
            return self.camera, 0, 0
        return self._fitted(frame, self.size)

    def place_in_graph(self) -> tuple[Size, int, int]:
        """Return the same for the graph's frame, within what the network sees."""
        return self._fitted(self.frame_size, self.size)

    def ordered(self, rgb: Channels) -> Channels:
        """Put values for red, green and blue in the order of `channels`."""
        return rgb if self.channels == "rgb" else rgb[::-1]

    def in_words(self) -> str:
        mean = ",".join(f"{value:g}" for value in self.ordered(self.mean))
        std = ",".join(f"{value:g}" for value in self.ordered(self.std))
        words = f"size {self.size}, channels {self.channels}, mean {mean}, std {std}"
        if self.padded_size != self.size:
            words += f", padded to {self.padded_size}"
        return words

    def _fitted(self, frame: Size, room: Size) -> tuple[Size, int, int]:
        if self.resize == "stretch":
            return room, 0, 0
        if room.width * frame.height < room.height * frame.width:
            fitted = Size(room.width, max(1, frame.height * room.width // frame.width))
        else:
            fitted = Size(max(1, frame.width * room.height // frame.height), room.height)
        return fitted, (room.width - fitted.width) // 2, (room.height - fitted.height) // 2
