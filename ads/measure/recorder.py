"""Works out what one frame adds to one head's tallies."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Sample
from ads.heads.comparison import Sureness
from ads.heads.head import Head
from ads.heads.scoring import AccuracyTally, Answer, Scoring
from ads.imaging.images import Frame, resize_nearest, size_of
from ads.measure.tally import FrameRecord
from ads.spec.frame import Size
from ads.spec.precision import FP32

_THUMBNAIL = (16, 12)
_MAX_GREY_CHANGE = 12  # Between the thumbnails of two frames of one clip, on average.


@dataclass(frozen=True)
class Glance:
    """A frame, shrunk to what tells its brightness and whether it continues the frame before."""

    size: Size
    greys: NDArray[np.float32]

    @classmethod
    def of(cls, frame_bgr: Frame) -> "Glance":
        sampled = resize_nearest(frame_bgr, Size(4 * _THUMBNAIL[0], 4 * _THUMBNAIL[1]))
        greys = cv2.cvtColor(cv2.resize(sampled, _THUMBNAIL, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
        return cls(size_of(frame_bgr), greys.astype(np.float32))

    def continues(self, before: "Glance | None") -> bool:
        if before is None or before.size != self.size:
            return False
        return bool(np.abs(self.greys - before.greys).mean() < _MAX_GREY_CHANGE)


@dataclass(frozen=True)
class Seen:
    """One head's two answers for one frame."""

    glance: Glance
    answer: Answer
    expected: Answer | None


@dataclass(frozen=True)
class Recorder:
    head: Head
    scoring: Scoring
    class_map: ClassMap | None
    """None if the head has no labels."""
    sureness: Sureness

    def record(
        self, index: int, sample: Sample, label_bytes: bytes | None, now: Seen, before: Seen | None
    ) -> FrameRecord:
        pixels = int.from_bytes(sample.pixels_sha256, "big")
        counts: Counter[Hashable] = Counter({"frames": 1, "pixels": pixels})
        accuracies = {}
        if self.class_map is not None and label_bytes is not None:
            truth = sample.truth[self.head.name]
            labels = int.from_bytes(hashlib.sha256(sample.pixels_sha256 + label_bytes).digest(), "big")
            counts.update({"labelled_frames": 1, "labelled_pixels": pixels, "labels": labels})
            accuracies["accuracy"] = self._scored(sample, truth, now.answer, self.class_map)
            if now.expected is not None:
                accuracies["reference_accuracy"] = self._scored(sample, truth, now.expected, self.class_map)
            for each in self.scoring.labelled_objects(truth, now.answer, self.class_map):
                counts["labelled", each.class_name, each.size] += 1
                counts["found", each.class_name, each.size] += each.is_found
        if now.expected is None:
            return FrameRecord(sample.printable_name, index, counts, accuracies, None)

        if self.class_map is None and self.scoring.precision is not FP32:
            truth = self.scoring.stand_in_truth(now.expected)
            if truth is not None:
                accuracies["stand_in_accuracy"] = self._scored(
                    sample, truth, now.answer, ClassMap.same(self.head.labels)
                )
        if before is not None and before.glance.size == now.glance.size:
            counts.update(self._motion(now, before))
        comparison = self.scoring.compare(now.expected, now.answer, now.glance.size, self.sureness)
        return FrameRecord(sample.printable_name, index, counts, accuracies, comparison)

    def _scored(self, sample: Sample, truth: Any, answer: Answer, class_map: ClassMap) -> AccuracyTally:
        tally = self.scoring.accuracy_tally(class_map)
        tally.add(sample.name, truth, answer)
        return tally

    def _motion(self, now: Seen, before: Seen) -> dict[str, int]:
        distance = self.scoring.distance
        from_own, _ = distance(now.expected, now.answer)
        from_earlier, _ = distance(before.expected, now.answer)
        counts = {"late_frames": int(from_earlier < from_own), "timely_frames": int(from_earlier > from_own)}
        if now.glance.continues(before.glance):
            reference_change, changeable = distance(before.expected, now.expected)
            counts["changes_beyond_reference"] = distance(before.answer, now.answer)[0] - reference_change
            counts["changeable"] = changeable
        return counts
