"""Where a box suppresses those of other classes, a sure box may still be a close call: between two classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads.heads.boxes.objects import LOOSE_OVERLAP, margins_of
from ads.heads.head import Array
from ads.imaging.boxes import Boxes
from ads.spec.detector import Detector

_LOWEST_RIVAL = 0.05
_MOST_RIVALS = 2000


@dataclass(frozen=True, eq=False)
class RivalledBoxes(Boxes):
    """A reference's boxes."""

    rival_scores: NDArray[np.float64]
    """For each, the best score of another class at its place, before suppression."""

    @classmethod
    def having(cls, boxes: Boxes, rival_scores: Array | list[float]) -> "RivalledBoxes":
        return cls(**vars(boxes), rival_scores=np.asarray(rival_scores, np.float64))

    @property
    def leads(self) -> NDArray[np.float64]:
        """How far each score must move, in logits, to meet its rival's halfway. Rounding moves both."""
        return margins_of(self.scores, self.rival_scores) / 2


def rival_scores(kept: Boxes, corners: Array, class_scores: Array, detector: Detector) -> Array:
    places, class_ids = np.nonzero(class_scores > _LOWEST_RIVAL)
    rivals = Boxes.of(corners[places], class_ids, class_scores[places, class_ids])
    rivals = rivals[np.argsort(-rivals.scores)[:_MOST_RIVALS]]
    is_rival = kept.overlaps_of_any_class(rivals) >= min(LOOSE_OVERLAP, detector.nms_iou)
    is_rival &= kept.class_ids[:, None] != rivals.class_ids
    return np.asarray((is_rival * rivals.scores).max(axis=1, initial=0))


def margins_against_rivals(lone: Boxes, is_lost: bool, expected: RivalledBoxes, answer: Boxes) -> Array:
    """For boxes that one side lacks, return how far the reference was from that. Infinity where it had no rival."""
    if not len(expected) or not len(answer):
        return np.full(len(lone), np.inf)
    overlaps = lone.overlaps_of_any_class(expected)
    nearest = overlaps.argmax(axis=1)
    margins = expected.leads[nearest]
    if is_lost:
        has_rival = lone.overlaps_of_any_class(answer).max(axis=1) >= LOOSE_OVERLAP
    else:
        has_rival = overlaps.max(axis=1) >= LOOSE_OVERLAP
        margins = np.minimum(margins, margins_of(lone.scores, expected.rival_scores[nearest]))
    return np.where(has_rival, margins.clip(min=0), np.inf)
