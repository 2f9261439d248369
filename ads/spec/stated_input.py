"""What is known of a model's input before it is complete: from the user, the model's metadata, or its family."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

from ads.spec.frame import IMAGENET_MEAN, IMAGENET_STD, Channels, Size

ChannelOrder = Literal["rgb", "bgr", "grey"]
CHANNEL_ORDERS = get_args(ChannelOrder)


@dataclass(frozen=True)
class StatedInput:
    """What is None has not been stated. The fields are those of `Input`."""

    size: Size | None = None
    channels: ChannelOrder | None = None
    mean: Channels | None = None
    """Like `std`, it has red first, and is for pixels scaled to 0..1."""
    std: Channels | None = None
    resize: Literal["stretch", "letterbox"] | None = None
    placement: Literal["centre", "corner"] | None = None
    fill: int | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields that are stated."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def over(self, other: "StatedInput") -> "StatedInput":
        """Take from `other` whatever this one does not state."""
        return replace(other, **self.as_dict())


def _all_channels(value: float) -> Channels:
    return value, value, value


NORMALISATIONS = {
    "imagenet": StatedInput(mean=IMAGENET_MEAN, std=IMAGENET_STD),
    "unit": StatedInput(mean=_all_channels(0), std=_all_channels(1)),
    "symmetric": StatedInput(mean=_all_channels(0.5), std=_all_channels(0.5)),
    "raw": StatedInput(mean=_all_channels(0), std=_all_channels(1 / 255)),
    "caffe": StatedInput(mean=(123.68 / 255, 116.779 / 255, 103.939 / 255), std=_all_channels(1 / 255)),
}
"""The usual sets, by name."""

NORMALISATIONS_IN_WORDS = (
    "imagenet (ImageNet's mean and std), unit (pixels from 0 to 1), symmetric (from -1 to 1), "
    "raw (from 0 to 255) and caffe (from 0 to 255, less ImageNet's mean)"
)
