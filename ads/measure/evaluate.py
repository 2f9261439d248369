"""Passes of a model over frames, through the `predict` that the vehicle calls."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ads.base.errors import InputError
from ads.base.progress import Progress, tracked
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames, Sample
from ads.heads.accuracy import Accuracy
from ads.heads.head import Head
from ads.heads.parity import Parity
from ads.heads.scoring import Answer, Scoring
from ads.measure.timing import Stopwatch, Timing
from ads.measure.workload import Workload
from ads.measure.worst_frames import WorstFrame, WorstFrames
from ads.serve.model import Model
from ads.spec.precision import Precision, effective_precision

_WARM_UP_FRAMES = 3

ReferenceAnswers = Callable[[Head, Sample], Answer]
Scorings = Mapping[str, Scoring]


def scorings_of(model: Model, precision: Precision | None = None) -> Scorings:
    """Return each head's scoring, by default with the tolerances of the file's own precision."""
    precision = precision or effective_precision(model.card.variant)
    return {name: head.scoring(precision) for name, head in model.heads.items()}


class ParityTallies:
    """One head's parity as it is, and with near-ties counted as equal."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self.exact = scoring.parity_tally()
        self.beyond_ties = scoring.parity_tally()

    def add(self, frame_name: str, expected: Answer, answer: Answer) -> None:
        self.exact.add(frame_name, *self._scoring.paired_classes(expected, answer))
        forgiven = self._scoring.paired_beyond_ties(expected, answer)
        if forgiven is not None:
            self.beyond_ties.add(frame_name, *forgiven)


@dataclass(frozen=True)
class HeadMeasurement:
    accuracy: Accuracy | None
    reference_accuracy: Accuracy | None
    parity: Parity | None
    parity_beyond_ties: Parity | None
    """None if the reference does not tell near-ties."""
    worst_frames: list[WorstFrame]


@dataclass(frozen=True)
class Measurement:
    heads: dict[str, HeadMeasurement]
    timing: Timing
    first_frame_ms: float
    frames_sha256: str
    """The hash of the frames' names and labels. It leaves out their pixels, which JPEG decoders round differently."""


class _HeadTally:
    def __init__(self, head: Head, scoring: Scoring, class_map: ClassMap | None) -> None:
        own_classes = ClassMap.same(head.labels)
        self._name = head.name
        self._scoring = scoring
        self._shows_truth = class_map == own_classes
        self._accuracy = scoring.accuracy_tally(class_map or own_classes)
        self._reference_accuracy = scoring.accuracy_tally(class_map or own_classes)
        self._parity = ParityTallies(scoring)
        self._worst = WorstFrames(scoring)

    def add(self, sample: Sample, result: Any, expected: Answer | None) -> None:
        answer = self._scoring.answer(result)
        truth = sample.truth.get(self._name)
        if truth is not None:
            self._accuracy.add(sample.name, truth, answer)
        if truth is not None and expected is not None:
            self._reference_accuracy.add(sample.name, truth, expected)
        if expected is not None:
            self._parity.add(sample.printable_name, expected, answer)
            self._worst.add(sample, answer, expected, "reference")
        elif truth is not None and self._shows_truth:
            self._worst.add(sample, answer, self._scoring.truth_as_answer(truth), "labels")

    def result(self) -> HeadMeasurement:
        return HeadMeasurement(
            self._accuracy.result(),
            self._reference_accuracy.result(),
            self._parity.exact.result(),
            self._parity.beyond_ties.result(),
            self._worst.pictures(),
        )


def evaluate(
    model: Model, workload: Workload, precision: Precision, reference: ReferenceAnswers | None, progress: Progress
) -> Measurement:
    """Measure latency, each head's accuracy if it has labels, and its parity if there is a reference."""
    scorings = scorings_of(model, precision)
    tallies = {
        name: _HeadTally(head, scorings[name], workload.class_maps.get(name)) for name, head in model.heads.items()
    }
    digest = hashlib.sha256()
    warm_up = Stopwatch()
    first_bgr = workload[0].frame_bgr
    for _ in range(_WARM_UP_FRAMES):
        warm_up.time(partial(model.predict, first_bgr))
    stopwatch = Stopwatch()
    for sample in tracked(workload, "Measuring", progress):
        result = stopwatch.time(partial(model.predict, sample.frame_bgr))
        digest.update(sample.printable_name.encode() + workload.label_bytes(sample))
        for name, head in model.heads.items():
            tallies[name].add(sample, result[name], reference(head, sample) if reference else None)
    heads = {name: tally.result() for name, tally in tallies.items()}
    for name in workload.class_maps:
        if heads[name].accuracy is None:
            raise nothing_labelled(model.heads[name], workload)
    return Measurement(heads, stopwatch.timing(), warm_up.samples_ms[0], digest.hexdigest())


def nothing_labelled(head: Head, frames: Frames) -> InputError:
    return InputError(head.about(f"All that {frames.description} labels is void or ignored. Check its labels."))


def score(model: Model, samples: Iterable[Sample], class_maps: Mapping[str, ClassMap]) -> dict[str, Accuracy]:
    """Return the accuracy of each head in `class_maps` for which the samples, a workload's, have something labelled."""
    scorings = scorings_of(model)
    tallies = {name: scorings[name].accuracy_tally(class_map) for name, class_map in class_maps.items()}
    for sample in samples:
        result = model.predict(sample.frame_bgr)
        for name, truth in sample.truth.items():
            tallies[name].add(sample.name, truth, scorings[name].answer(result[name]))
    results = {name: tally.result() for name, tally in tallies.items()}
    return {name: accuracy for name, accuracy in results.items() if accuracy is not None}


@dataclass(frozen=True)
class Likeness:
    """How closely one head of a candidate follows the reference's."""

    parity: Parity
    confidence_error: float
    """That of the worst frame."""


def compare(
    reference: Model, candidates: Mapping[str, Model], samples: Iterable[Sample], precision: Precision
) -> dict[str, dict[str, Likeness]]:
    """Run the models side by side. The result is by candidate, and then by head."""
    scorings = scorings_of(reference, precision)
    tallies = {(title, name): ParityTallies(scorings[name]) for title in candidates for name in scorings}
    errors = dict.fromkeys(tallies, 0.0)
    for sample in samples:
        expected = reference.predict(sample.frame_bgr)
        for title, candidate in candidates.items():
            result = candidate.predict(sample.frame_bgr)
            for name, scoring in scorings.items():
                tallies[title, name].add(sample.name, scoring.answer(expected[name]), scoring.answer(result[name]))
                errors[title, name] = max(errors[title, name], scoring.confidence_error(expected[name], result[name]))
    found: dict[str, dict[str, Likeness]] = {title: {} for title in candidates}
    for (title, name), tally in tallies.items():
        parity = tally.beyond_ties.result() or tally.exact.result()
        if parity is not None:
            found[title][name] = Likeness(parity, errors[title, name])
    return found
