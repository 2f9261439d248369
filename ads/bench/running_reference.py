"""Runs a reference model, either beside the candidates or to save its answers."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from ads.base.progress import Progress, tracked
from ads.bench.job import RecordJob
from ads.bench.reference import ModelReference
from ads.bench.request import BenchRequest
from ads.datasets.dataset import Sample
from ads.heads.head import Head, RunOptions
from ads.heads.registry import Heads, heads_of
from ads.heads.scoring import Answer, Scoring
from ads.measure.saved_answers import SavedAnswers
from ads.measure.workload import Workload
from ads.serve.loading import open_model
from ads.serve.model import Model
from ads.spec.card import Card
from ads.spec.precision import FP32
from ads.system.garbage import never_collected
from ads.system.parallel import ordered_map
from ads.system.processor import thread_count

_MAX_PIXELS_FOR_COPIES = 1_000_000
_MIN_FRAMES_FOR_COPIES = 32


class RunningReference:
    """A reference that is run. It keeps its answers for the last frame, which several candidates may ask for.

    Args:
        model: The reference.
        heads: The candidate's heads.
        reference_names: For each of those heads, the name that it has in the reference.
    """

    def __init__(self, model: Model, heads: Heads, reference_names: Mapping[str, str]) -> None:
        self.heads = heads
        self._model = model
        self._reference_names = reference_names
        self._sample: Sample | None = None
        self._answers: dict[str, Answer] = {}

    def results(self, sample: Sample) -> dict[str, Any]:
        """Run a frame, and return the results by the names of the candidate's heads."""
        result = self._model.predict_picture(sample.frame_bgr)
        return {name: result[reference_name] for name, reference_name in self._reference_names.items()}

    def prepare(self, sample: Sample) -> None:
        """Compute the answers for a frame, unless it is the last one again."""
        if sample is self._sample:
            return
        answers = {}
        for name, result in self.results(sample).items():
            answers[name] = self.heads[name].scoring(FP32).answer(result, with_ties=True)
        self._answers = answers
        self._sample = sample

    def answer(self, head: Head, scoring: Scoring, sample: Sample) -> Answer:
        self.prepare(sample)
        return self._answers[head.name]


@contextmanager
def open_reference(reference: ModelReference, request: BenchRequest, card: Card) -> Iterator[RunningReference]:
    """Load the reference for a candidate that has this card."""
    heads = heads_of(card, RunOptions(request.score_threshold))
    side = reference.side(request.factory, thread_count(request.threads))
    # Another file's lone head may have another name, and any of its heads another threshold.
    reference_heads = heads_of(side.file.card)
    reference_names = {}
    for name, head in heads.items():
        reference_name = name if card.has_several_heads else next(iter(reference_heads))
        run = RunOptions(head.scoring(FP32).score_threshold)
        reference_heads[reference_name] = replace(reference_heads[reference_name], run=run)
        reference_names[name] = reference_name
    with open_model(side.file, side.runtime, side.settings, reference_heads) as model:
        yield RunningReference(model, heads, reference_names)


def record_answers(job: RecordJob, card: Card, progress: Progress) -> None:
    """Run the reference on the job's frames, and save its answers for a candidate that has this card.

    Call it only in a worker's own process.
    """
    workload = job.request.open_workload(card)
    if job.frame_indices is not None:
        workload = workload.only(job.frame_indices)
    count = _count_of_copies(job.request, card, workload)
    request = job.request if count == 1 else replace(job.request, threads=1)
    with ExitStack() as stack:
        with never_collected():
            copies = [stack.enter_context(open_reference(job.reference, request, card)) for _ in range(count)]
        idle: SimpleQueue[RunningReference] = SimpleQueue()
        for copy in copies:
            idle.put(copy)

        def run_on_an_idle_copy(sample: Sample) -> tuple[Sample, dict[str, Any]]:
            copy = idle.get()
            try:
                return sample, copy.results(sample)
            finally:
                idle.put(copy)

        samples = tracked(workload, "", progress)
        results: Iterator[tuple[Sample, dict[str, Any]]]
        if count == 1:
            results = map(run_on_an_idle_copy, samples)
        else:
            results = stack.enter_context(closing(ordered_map(run_on_an_idle_copy, samples, count)))
        SavedAnswers.record(job.answers.folder, copies[0].heads, results, job.reference.sha256)


def _count_of_copies(request: BenchRequest, card: Card, workload: Workload) -> int:
    """Return how many copies of the reference to load.

    Several frames on one thread each are faster than one frame on all the threads, and the reference is not timed.
    """
    if request.factory is not None:  # A user's own code may not be safe in threads.
        return 1
    if card.input.size.width * card.input.size.height > _MAX_PIXELS_FOR_COPIES:  # Each copy needs its own memory.
        return 1
    if len(workload) < _MIN_FRAMES_FOR_COPIES:  # Loading the copies would take longer than they save.
        return 1
    return thread_count(request.threads)
