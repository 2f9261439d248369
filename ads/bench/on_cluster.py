"""Scores a bench's candidates on a cluster. Each worker runs the reference beside them, so no answers are stored."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ads.base.errors import InferenceError
from ads.base.progress import Progress
from ads.bench.job import Failed, MeasureJob
from ads.bench.reference import ModelReference, Reference, SavedReference
from ads.bench.request import BenchRequest
from ads.bench.running_reference import open_reference
from ads.bench.worker import side_of
from ads.cluster.client import Cluster
from ads.cluster.job import Share, shares_of
from ads.datasets.dataset import Sample
from ads.measure.evaluate import Evaluation, Scores, Tallies, hashed_labels
from ads.measure.evidence import Exhibit, frames_to_show
from ads.measure.saved_answers import Answers, SavedAnswers
from ads.measure.slices import read_slices
from ads.measure.workload import Workload

_WITH_PICTURES = "with pictures"
"""The `details` of a share whose frames are run again, only to draw them."""


@dataclass(frozen=True)
class _Candidate:
    """What a worker needs to score one candidate. The job names no answers, since those are in a local folder."""

    job: MeasureJob
    has_reference: bool


@dataclass
class _ShareResult:
    """What a worker found on one share. The keys are the candidates' places in the job."""

    tallies: dict[int, Tallies] = field(default_factory=dict)
    exhibits: dict[int, dict[str, list[Exhibit]]] = field(default_factory=dict)
    failures: dict[int, Failed] = field(default_factory=dict)
    labels: list[bytes] = field(default_factory=list)
    """What each frame adds to the report's `frames_sha256`. Only the client can hash all of them in order."""


@dataclass(frozen=True)
class _ScoringJob:
    request: BenchRequest
    reference: Reference
    candidates: Sequence[_Candidate]

    @property
    def files(self) -> list[Path]:
        paths = [*self.request.files, *(each.job.file for each in self.candidates)]
        if isinstance(self.reference, SavedReference):
            paths += SavedAnswers(self.reference.folder).identifying_files
        if isinstance(self.reference, ModelReference):
            paths.append(self.reference.path)
        return paths

    def open(self, stack: ExitStack) -> "_OpenScoring":
        return _OpenScoring(self, stack)


class _OpenScoring:
    """The candidates, the reference and the frames, as one worker has opened them."""

    def __init__(self, job: _ScoringJob, stack: ExitStack) -> None:
        self._candidates = job.candidates
        self._sides = [side_of(each.job) for each in job.candidates]
        self._models = [stack.enter_context(side.open()) for side in self._sides]
        card = self._models[0].card
        self.frames = job.request.open_workload(card)
        self._slices = read_slices(job.request.slices)
        self._answers: Answers | None = None
        if isinstance(job.reference, SavedReference):
            self._answers = SavedAnswers(job.reference.folder)
        if isinstance(job.reference, ModelReference):
            self._answers = stack.enter_context(open_reference(job.reference, job.request, card))

    def run(self, share: Share, samples: Iterator[Sample]) -> _ShareResult:
        """Score every candidate on the share. One that fails on a frame is left out from there on."""
        result = _ShareResult()
        with_pictures = share.details == _WITH_PICTURES
        evaluations = {place: self._evaluation(place, with_pictures) for place in range(len(self._candidates))}

        def run_frame(index: int, sample: Sample, counts: bool) -> None:
            if self._answers is not None:
                self._answers.prepare(sample)  # A fault of the reference must not be taken for a candidate's.
            for place, evaluation in list(evaluations.items()):
                try:
                    evaluation.add([index], [sample], counts)
                except InferenceError as error:
                    result.failures[place] = Failed(type(error).__name__, str(error))
                    del evaluations[place]

        first = share.indices[0]
        if first > 0 and not with_pictures:  # Flicker is what changes from the frame before.
            run_frame(first - 1, self.frames.read(first - 1), counts=False)
        for sample, index in zip(samples, share.indices, strict=True):
            run_frame(index, sample, counts=True)
            result.labels.append(hashed_labels(self.frames, sample))
        for place, evaluation in evaluations.items():
            result.tallies[place] = evaluation.tallies
            result.exhibits[place] = evaluation.exhibits()
        return result

    def _evaluation(self, place: int, with_pictures: bool) -> Evaluation:
        candidate = self._candidates[place]
        precision = self._sides[place].precision
        answers = self._answers if candidate.has_reference else None
        sureness = candidate.job.sureness[precision.name]
        return Evaluation(self._models[place], self.frames, precision, sureness, answers, self._slices, with_pictures)


def score_on_cluster(
    cluster: Cluster,
    request: BenchRequest,
    workload: Workload,
    reference: Reference,
    jobs: Sequence[MeasureJob],
    progress: Progress,
) -> list[Scores | Failed]:
    """Return for each job the scores that one machine would find, or the failure on its earliest frame.

    A job is compared with `reference` if it names any answers.
    """
    candidates = [_candidate_for_workers(each) for each in jobs]
    job = _ScoringJob(request.for_workers(), _reference_for_workers(reference), candidates)
    merged = [Tallies() for _ in candidates]
    failures: dict[int, Failed] = {}
    digest = hashlib.sha256()
    for result in cluster.results(job, workload, shares_of(len(workload)), "Scoring on the cluster", progress):
        for labels in result.labels:
            digest.update(labels)
        for place, tallies in result.tallies.items():
            merged[place].merge(tallies)
        for place, failure in result.failures.items():
            failures.setdefault(place, failure)

    figures = {place: tallies.figures() for place, tallies in enumerate(merged) if place not in failures}
    drawn = _ShareResult()
    if request.pictures:
        worst = {index for of_candidate in figures.values() for index in frames_to_show(of_candidate)}
        drawn = _draw_frames(sorted(worst), cluster, job, workload, progress)
    for place, failure in drawn.failures.items():
        failures.setdefault(place, failure)

    outcomes: list[Scores | Failed] = []
    for place in range(len(candidates)):
        if place in failures:
            outcomes.append(failures[place])
        else:
            outcomes.append(Scores(figures[place], digest.hexdigest(), drawn.exhibits.get(place, {})))
    return outcomes


def _draw_frames(
    indices: Sequence[int], cluster: Cluster, job: _ScoringJob, workload: Workload, progress: Progress
) -> _ShareResult:
    """Run a few frames again for their exhibits, which is cheaper than bringing pictures back from every share."""
    if not indices:
        return _ShareResult()
    (result,) = cluster.results(job, workload, [Share(indices, _WITH_PICTURES)], "Drawing the evidence", progress)
    return result


def _reference_for_workers(reference: Reference) -> Reference:
    """Make the reference's path absolute, and leave out its description, on which no score depends."""
    if isinstance(reference, SavedReference):
        return SavedReference(reference.folder.absolute())
    if isinstance(reference, ModelReference):
        return ModelReference("", reference.path.absolute(), reference.sha256, reference.runtime)
    return reference


def _candidate_for_workers(job: MeasureJob) -> _Candidate:
    moved = job.moved(job.request.for_workers())
    return _Candidate(msgspec.structs.replace(moved, answers=None), has_reference=job.answers is not None)
