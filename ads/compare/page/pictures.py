"""Draws the frames and the objects on which two models part."""

from dataclasses import dataclass

from ads.compare.changes import ChangeFinder, Example
from ads.compare.report import FrameChange
from ads.imaging.images import Frame, size_of
from ads.measure.evidence import crop_around, encode_for_page
from ads.spec.precision import INT8

_MAX_WIDTH = 480


@dataclass(frozen=True)
class Shown:
    caption: str
    pictures: list[tuple[str, str, bytes]]
    """The title, the format and the content of each."""


def show(example: Example, finder: ChangeFinder, names: tuple[str, str]) -> Shown:
    """`names` are those of the first model and the later one."""
    change = example.change
    if isinstance(change, FrameChange):
        caption = f"{change.frame}: from {change.first:.2%} to {change.later:.2%}"
        pictures = _drawn(example, finder, names, _MAX_WIDTH)
    else:
        caption = f"{change.class_name} in {change.frame}"
        whole = _drawn(example, finder, names, size_of(example.sample.frame_bgr).width)
        pictures = [(title, crop_around(picture, change.box_xyxy)) for title, picture in whole]
    return Shown(caption, [(title, *encode_for_page(picture)) for title, picture in pictures])


def _drawn(example: Example, finder: ChangeFinder, names: tuple[str, str], width: int) -> list[tuple[str, Frame]]:
    """Each model draws its own answer, since the two may have different classes."""
    frame_bgr = example.sample.frame_bgr
    scoring = finder.first.scoring(INT8)
    expected = example.first if example.labels is None else example.labels
    of_first = scoring.pictures(frame_bgr, expected, example.first, width)
    of_later = finder.later.scoring(INT8).pictures(frame_bgr, example.later, example.later, width)
    if not of_first or not of_later:
        return []
    frame, labels, first, _ = of_first
    pictures = [("frame", frame)]
    if example.labels is not None:
        pictures.append(("labels", labels))
    pictures += [(names[0], first), (names[1], of_later[2])]
    if finder.first.labels.means_the_same(finder.later.labels):
        pictures.append(("where they differ", scoring.pictures(frame_bgr, example.first, example.later, width)[3]))
    return pictures
