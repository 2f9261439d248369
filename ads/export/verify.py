"""Runs a file that is not yet published against the model that it was made from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames, Sample
from ads.heads.parity import Parity
from ads.heads.scoring import scoring_for
from ads.serve.loading import open_on_each_runtime
from ads.serve.model import Model

_CONFIDENCE_TOLERANCE = 0.005  # On a frame's mean difference: single pixels move with a pooling winner.


@dataclass(frozen=True)
class Oracle:
    name: str
    open: Callable[[], Model]
    explain: Callable[[Parity, Frames], str]
    """The likely cause of a mismatch, and the fix."""


def verify(
    file: ModelFile, oracle: Oracle, frames: Frames, min_agreement: float, progress: Progress
) -> dict[str, Parity]:
    """The parity on each installed runtime. Raises `CheckFailedError` for a mismatch."""
    with oracle.open() as reference, open_on_each_runtime(file.for_scoring()) as candidates:
        samples = tracked(frames, f"Checking against {oracle.name}", progress)
        parities, confidence_errors = compare(reference, candidates, samples)
    for name, parity in parities.items():
        if missed := parity.shortfalls(min_agreement):
            raise CheckFailedError(
                f"{file.path} was not written. On {name}, against {oracle.name}, {' and '.join(missed)}. "
                + oracle.explain(parity, frames)
            )
        if confidence_errors[name] > max(_CONFIDENCE_TOLERANCE, 1 - min_agreement):
            raise CheckFailedError(
                f"{file.path} was not written. On {name}, its confidence differs from that of {oracle.name} by "
                f"{confidence_errors[name]:.4f} on average in one frame. Export without --scores."
            )
    return parities


def compare(
    reference: Model, candidates: Mapping[str, Model], samples: Iterable[Sample]
) -> tuple[dict[str, Parity], dict[str, float]]:
    """For each candidate, its parity, and the error of its confidence in the worst frame."""
    scorings = {name: scoring_for(model.card) for name, model in candidates.items()}
    tallies = {name: scoring.parity_tallies() for name, scoring in scorings.items()}
    confidence_errors = dict.fromkeys(candidates, 0.0)
    for sample in samples:
        expected = reference.predict(sample.frame_bgr)
        for name, candidate in candidates.items():
            result = candidate.predict(sample.frame_bgr)
            tallies[name].add(sample.name, scorings[name].answer(expected), scorings[name].answer(result))
            if reference.card.scores:
                error = float(np.abs(expected.confidence - result.confidence).mean())
                confidence_errors[name] = max(confidence_errors[name], error)
    results = {name: tally.results() for name, tally in tallies.items()}
    return {name: parity for name, (exact, fair) in results.items() if (parity := fair or exact)}, confidence_errors
