"""The seam between the tasks, for all that scores or compares answers."""

from pathlib import Path
from typing import Any, Protocol

from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Sample
from ads.heads.boxes.scoring import BoxScoring
from ads.heads.confusion import Accuracy
from ads.heads.mask.scoring import MaskScoring
from ads.heads.parity import Parity
from ads.imaging.images import Frame
from ads.serve.model import Model
from ads.spec.card import Card

Answer = Any
"""All that is kept of a model's result for one frame. Each task has its own kind."""


class AccuracyTally(Protocol):
    def add(self, sample: Sample, answer: Answer) -> None: ...

    def merge(self, other: Any) -> None: ...

    def result(self) -> Accuracy | None: ...


class ParityTallies(Protocol):
    def add(self, frame_name: str, expected: Answer, answer: Answer) -> None: ...

    def results(self) -> tuple[Parity | None, Parity | None]:
        """As it is, and with near-ties counted as equal."""


class Scoring(Protocol):
    def answer(self, result: Any, with_ties: bool = False) -> Answer: ...

    def accuracy_tally(self, class_map: ClassMap) -> AccuracyTally: ...

    def parity_tallies(self) -> ParityTallies: ...

    def save(self, stem: Path, answer: Answer) -> None: ...

    def load(self, stem: Path, sample: Sample) -> Answer: ...

    def labelled(self, sample: Sample) -> Answer | None:
        """The sample's labels, as an answer."""

    def agreement(self, expected: Answer, answer: Answer) -> float: ...

    def pictures(self, frame_bgr: Frame, expected: Answer, answer: Answer, width: int) -> list[Frame]:
        """The frame, the two answers and their difference, at most `width` wide."""

    def likely_cause(self, model: Model, frame_bgr: Frame, expected: Answer) -> str | None: ...


def scoring_for(card: Card, precision: str | None = None) -> Scoring:
    """`precision` is by default the card's own."""
    return MaskScoring(card.labels) if card.detector is None else BoxScoring(card, precision or card.variant)
