"""One pass of a model over frames, through the `predict` that the vehicle calls."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from ads.base.errors import InputError
from ads.base.progress import Progress, silent, tracked
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames, Sample
from ads.heads.confusion import Accuracy
from ads.heads.parity import Parity
from ads.heads.scoring import Answer, Scoring, scoring_for
from ads.measure.timing import Stopwatch, Timing
from ads.serve.model import Model

_WARM_UP_FRAMES = 3

Observer = Callable[[Sample, Answer, Answer | None], None]


@dataclass(frozen=True)
class Measurement:
    accuracy: Accuracy | None
    reference_accuracy: Accuracy | None
    parity: Parity | None
    parity_beyond_ties: Parity | None
    """With a pixel counted as equal where it took the other side of a near-tie. None if the reference has no scores."""
    timing: Timing
    first_frame_ms: float
    frames_sha256: str
    """Of the frames' names and labels. Not of their pixels, which two JPEG decoders may round differently."""


def evaluate(
    model: Model,
    frames: Frames,
    reference: Callable[[Sample], Answer] | None = None,
    progress: Progress = silent,
    stage: str = "Measuring",
    class_map: ClassMap | None = None,
    observe: Observer | None = None,
    scoring: Scoring | None = None,
) -> Measurement:
    """Accuracy if the frames have labels, parity if there is a reference, and latency."""
    if class_map is None:
        frames.require_labels(model.card)
        class_map = ClassMap.same(model.card.labels)
    scoring, digest = scoring or scoring_for(model.card), hashlib.sha256()
    ours, theirs, parity = (
        scoring.accuracy_tally(class_map),
        scoring.accuracy_tally(class_map),
        scoring.parity_tallies(),
    )
    warm_up, stopwatch = Stopwatch(model), Stopwatch(model)
    for _ in range(_WARM_UP_FRAMES):
        warm_up.predict(frames[0].frame_bgr)
    for sample in tracked(frames, stage, progress):
        answer, expected = scoring.answer(stopwatch.predict(sample.frame_bgr)), reference(sample) if reference else None
        digest.update(sample.printable_name.encode() + sample.label_bytes())
        if frames.labels is not None:
            ours.add(sample, answer)
        if expected is not None:
            parity.add(sample.printable_name, expected, answer)
            if frames.labels is not None:
                theirs.add(sample, expected)
        if observe is not None:
            observe(sample, answer, expected)
    if (accuracy := ours.result()) is None and frames.labels is not None:
        raise InputError(f"Every pixel of {frames.description} is void, or it has no box. Check its labels.")
    timing, first_ms = stopwatch.timing(), warm_up.samples_ms[0]
    return Measurement(accuracy, theirs.result(), *parity.results(), timing, first_ms, digest.hexdigest())


def score(model: Model, frames: Frames, stage: str, progress: Progress) -> Accuracy:
    """The accuracy on frames that have labels."""
    measured = evaluate(model, frames, None, progress, stage).accuracy
    assert measured is not None
    return measured
