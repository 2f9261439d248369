"""Adds frames up to a head's figures. Every sum is of whole numbers, so shares of the frames merge exactly."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.heads.comparison import FIXED_POINT, FrameComparison, Mismatch, Sureness, margin_of_level
from ads.heads.scoring import AccuracyTally, Scoring
from ads.measure.figures import HeadFigures, Motion, Objects, Offset, Recall

_LISTED = 20
_NOISE_QUANTILE = 0.99
_HASH_BITS = 256


@dataclass(frozen=True)
class FrameRecord:
    """All that one frame adds to the tallies of one head. It is worked out once, for the whole and for each slice."""

    name: str
    index: int
    counts: Counter[Hashable]
    """Whatever is simply added up, under keys that start with what they count."""
    accuracies: dict[str, AccuracyTally]
    """This frame's, by the field of `HeadFigures` that each makes."""
    comparison: FrameComparison | None


class HeadTally:
    def __init__(self, scoring: Scoring, sureness: Sureness) -> None:
        self._scoring = scoring
        self._sureness = sureness
        self._counts: Counter[Hashable] = Counter()
        self._accuracies: dict[str, AccuracyTally] = {}
        self._parities = {name: scoring.parity_tally() for name in ("exact", "beyond_ties", "sure")}
        self._mismatches: list[Mismatch] = []
        self._emptied: list[tuple[int, str]] = []
        self._worst_offsets: dict[str, tuple[float, int, int, int, str]] = {}
        self._margins: NDArray[np.int64] | None = None

    def add(self, record: FrameRecord) -> None:
        self._counts.update(record.counts)
        self._add_accuracies(record.accuracies)
        found = record.comparison
        if found is None:
            return
        for name, tally in self._parities.items():
            if getattr(found, name) is not None:
                tally.add(record.name, record.index, getattr(found, name))
        self._counts.update(("lone", *each) for each in found.lone_objects)
        self._counts.update(("sure", each.type) for each in found.mismatches if each.is_sure)
        self._list([replace(each, frame=record.name, frame_index=record.index) for each in found.mismatches])
        if found.is_emptied:
            self._counts["emptied"] += 1
            self._keep_emptied([(record.index, record.name)])
        for name, (total, count) in found.offsets.items():
            self._counts.update({("offset", name): total, ("offsets", name): count})
            if count:  # The frame whose error stands out most from chance is kept.
                self._keep_offset(name, (abs(total) / math.sqrt(count), -record.index, total, count, record.name))
        self._add_margins(found.changed_margins)

    def merge(self, other: "HeadTally") -> None:
        self._counts.update(other._counts)
        self._add_accuracies(other._accuracies)
        for name, tally in self._parities.items():
            tally.merge(other._parities[name])
        self._list(other._mismatches)
        self._keep_emptied(other._emptied)
        for name, worst in other._worst_offsets.items():
            self._keep_offset(name, worst)
        self._add_margins(other._margins)

    def _add_accuracies(self, accuracies: Mapping[str, AccuracyTally]) -> None:
        for name, tally in accuracies.items():
            if name in self._accuracies:
                self._accuracies[name].merge(tally)
            else:
                self._accuracies[name] = copy.deepcopy(tally)

    def _list(self, mismatches: Sequence[Mismatch]) -> None:
        if not mismatches:
            return
        listed: Counter[str] = Counter()
        kept = []
        for each in sorted([*self._mismatches, *mismatches], key=severity):
            listed[each.type] += 1
            if listed[each.type] <= _LISTED:
                kept.append(each)
        self._mismatches = kept

    def _keep_emptied(self, frames: Sequence[tuple[int, str]]) -> None:
        self._emptied = sorted([*self._emptied, *frames])[:_LISTED]

    def _keep_offset(self, name: str, frame: tuple[float, int, int, int, str]) -> None:
        self._worst_offsets[name] = max(frame, self._worst_offsets.get(name, frame))

    def _add_margins(self, margins: NDArray[np.int64] | None) -> None:
        if margins is not None:
            self._margins = margins if self._margins is None else self._margins + margins

    def figures(self) -> HeadFigures:
        counts = self._counts
        accuracies = {name: tally.result() for name, tally in self._accuracies.items()}
        stand_in = accuracies.get("stand_in_accuracy")
        parity = self._parities["exact"].result()
        has_labels = counts["labelled_frames"] > 0
        return HeadFigures(
            frames=counts["frames"],
            labelled_frames=counts["labelled_frames"],
            pixels_sha256=_as_hash(counts["labelled_pixels" if has_labels else "pixels"]),
            labels_sha256=_as_hash(counts["labels"]) if has_labels else None,
            score_threshold=self._scoring.score_threshold,
            accuracy=accuracies.get("accuracy"),
            reference_accuracy=accuracies.get("reference_accuracy"),
            stand_in_accuracy=stand_in and self._scoring.against_stand_ins(stand_in),
            object_recall=self._recall(),
            parity=parity,
            parity_beyond_ties=self._parities["beyond_ties"].result(),
            sure_parity=self._parities["sure"].result(),
            objects=self._objects() if parity else None,
            offsets={name: self._offset(name) for name in sorted(self._worst_offsets)},
            motion=self._motion() if parity else None,
        )

    def _counted(self, *prefix: str) -> dict[Any, int]:
        """Return the counts whose keys start so, by the rest of each key."""
        keys = sorted(key for key in self._counts if isinstance(key, tuple) and key[: len(prefix)] == prefix)
        return {key[-1] if len(key) == len(prefix) + 1 else key[len(prefix) :]: self._counts[key] for key in keys}

    def _recall(self) -> dict[str, dict[str, Recall]]:
        recall: dict[str, dict[str, Recall]] = defaultdict(dict)
        for (name, size), labelled in self._counted("labelled").items():
            recall[name][size] = Recall(self._counts["found", name, size], labelled)
        return dict(recall)

    def _objects(self) -> Objects:
        margin = None
        if self._margins is not None:
            level = np.searchsorted(self._margins.cumsum(), _NOISE_QUANTILE * self._margins.sum())
            margin = round(margin_of_level(int(level) + 1), 4)
        return Objects(
            lost=self._counted("lone", "lost"),
            phantoms=self._counted("lone", "phantom"),
            sure=self._counted("sure"),
            listed=self._mismatches,
            emptied_frames=self._counts["emptied"],
            first_emptied_frames=[name for _, name in self._emptied],
            sure_margin=self._sureness.margin,
            min_area=self._sureness.min_area,
            changed_margin=margin,
        )

    def _offset(self, name: str) -> Offset:
        _, _, frame_total, frame_count, frame = self._worst_offsets[name]
        count = self._counts["offsets", name]
        mean = self._counts["offset", name] / count / FIXED_POINT
        return Offset(mean, count, frame_total / frame_count / FIXED_POINT, frame_count, frame)

    def _motion(self) -> Motion:
        counts = self._counts
        flicker = counts["changes_beyond_reference"] / counts["changeable"] if counts["changeable"] else None
        return Motion(flicker, counts["late_frames"], counts["timely_frames"])


def severity(mismatch: Mismatch) -> tuple[Any, ...]:
    """Sort by this to put the worst first."""
    return (
        not mismatch.is_sure,
        -mismatch.area,
        mismatch.frame_index,
        mismatch.box_xyxy,
        mismatch.type,
        mismatch.class_name,
    )


def _as_hash(total: int) -> str:
    """The hashes of the frames are added up, so that it does not matter how the frames were divided."""
    return f"{total % 2**_HASH_BITS:064x}"
