"""Keeps pictures of the few frames on which a head does worst."""

from dataclasses import dataclass
from typing import NamedTuple

from ads.datasets.dataset import Sample
from ads.heads.scoring import Answer, Scoring
from ads.imaging.images import Frame, encode_image

_KEPT = 3
_MAX_WIDTH = 640
_MAX_PNG_BYTES = 60_000


@dataclass(frozen=True)
class WorstFrame:
    name: str
    agreement: float
    against: str
    pictures: list[tuple[str, bytes]]
    """The format and the content of the frame, of the two answers and of their difference."""


class _Kept(NamedTuple):
    agreement: float
    sample: Sample
    expected: Answer
    answer: Answer
    against: str


class WorstFrames:
    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self._kept: list[_Kept] = []

    def add(self, sample: Sample, answer: Answer, expected: Answer | None, against: str) -> None:
        if expected is None:
            return
        self._kept.append(_Kept(self._scoring.agreement(expected, answer), sample, expected, answer, against))
        self._kept.sort(key=lambda kept: kept.agreement)
        del self._kept[_KEPT:]

    def pictures(self) -> list[WorstFrame]:
        frames = []
        for kept in self._kept:
            drawn = self._scoring.pictures(kept.sample.frame_bgr, kept.expected, kept.answer, _MAX_WIDTH)
            frames.append(
                WorstFrame(kept.sample.printable_name, kept.agreement, kept.against, list(map(_encode, drawn)))
            )
        return frames


def _encode(picture: Frame) -> tuple[str, bytes]:
    """Masks stay exact, and photos stay small."""
    png = encode_image(picture, ".png")
    if len(png) <= _MAX_PNG_BYTES:
        return "png", png
    return "jpeg", encode_image(picture, ".jpg")
