"""Keeps pictures of the few frames on which a model does worst."""

from dataclasses import dataclass

from ads.datasets.dataset import Sample
from ads.heads.scoring import Answer, Scoring
from ads.imaging.images import encode_image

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


class WorstFrames:
    """Against the reference, or where there is none, against labels that have the model's classes."""

    def __init__(self, scoring: Scoring, has_own_labels: bool) -> None:
        self._scoring, self._has_own_labels = scoring, has_own_labels
        self._kept: list[tuple[float, Sample, Answer, Answer, str]] = []

    def add(self, sample: Sample, answer: Answer, expected: Answer | None) -> None:
        against = "labels" if expected is None else "reference"
        if expected is None and self._has_own_labels:
            expected = self._scoring.labelled(sample)
        if expected is not None:
            entry = self._scoring.agreement(expected, answer), sample, expected, answer, against
            self._kept = sorted([*self._kept, entry], key=lambda each: each[0])[:_KEPT]

    def pictures(self) -> list[WorstFrame]:
        return [self._draw(*each) for each in self._kept]

    def _draw(self, agreement: float, sample: Sample, expected: Answer, answer: Answer, against: str) -> WorstFrame:
        pictures = [  # Masks stay exact, and photos small.
            ("png", png)
            if len(png := encode_image(each, ".png")) <= _MAX_PNG_BYTES
            else ("jpeg", encode_image(each, ".jpg"))
            for each in self._scoring.pictures(sample.frame_bgr, expected, answer, _MAX_WIDTH)
        ]
        return WorstFrame(sample.printable_name, agreement, against, pictures)
