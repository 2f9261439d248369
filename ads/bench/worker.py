"""The process in which one runtime runs one file. Reads a `Job` on stdin, and answers on stdout."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from ads.artifact.model_file import ModelFile
from ads.base.errors import AdsError, SelfTestError
from ads.base.progress import Progress, tracked
from ads.bench.job import Advanced, Done, Explain, Failed, Job, Measure, Measured, Message, Outcome
from ads.bench.reference import runtime_of
from ads.bench.workload import open_workload
from ads.datasets.dataset import Frames, Sample
from ads.heads.scoring import Answer, Scoring, scoring_for
from ads.measure.evaluate import evaluate
from ads.measure.layer_diff import Side, diff
from ads.measure.timing import peak_memory_mb, replay
from ads.measure.worst_frames import WorstFrames
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from ads.serve.loading import open_model
from ads.system.processes import take_stdout

_REPLAYED_FRAMES = 8


def run(job: Job, progress: Progress) -> Outcome:
    frames = open_workload(job.workload)
    if isinstance(job.task, Measure):
        return _measure(job, job.task, frames, progress)
    if isinstance(job.task, Explain):
        return Done(_explain(job, job.task, frames))
    side = _reference(job)
    assert job.masks is not None
    scoring, file = scoring_for(side.file.card), side.file
    if not side.runs_the_file:  # Its scores tell near-ties.
        file = replace(file, card=file.as_fp32().card.with_scores())
    with open_model(file, side.runtime, side.settings) as model:
        for sample in tracked(frames, "", progress):
            scoring.save(Path(job.masks) / sample.name, scoring.answer(model.predict(sample.frame_bgr), with_ties=True))
    return Done()


def _reference(job: Job) -> Side:
    assert job.reference is not None
    file = replace(ModelFile.read(Path(job.reference.path)), factory=job.factory)
    card = _candidate(job).card
    file = file.with_score_threshold(card.detector.score_threshold if card.detector else None)
    return Side(file, runtime_of(job.reference), Settings(job.settings.threads))


def _candidate(job: Job) -> ModelFile:
    return ModelFile.read(Path(job.file)).with_factory(job.factory).with_score_threshold(job.score_threshold)


def _saved(job: Job, scoring: Scoring) -> Callable[[Sample], Answer] | None:
    folder = job.masks
    return None if folder is None else lambda sample: scoring.load(Path(folder) / sample.name, sample)


def _measure(job: Job, task: Measure, frames: Frames, progress: Progress) -> Measured:
    (runtime := registry.find(job.runtime)).require()  # Imports it, which is no part of the time to load a model.
    began = time.perf_counter()
    file = _candidate(job)
    with open_model(file, runtime, job.settings, task.crf) as model:
        load_ms = (time.perf_counter() - began) * 1000
        scoring = scoring_for(file.card, Side(file, runtime, job.settings).precision)
        worst = WorstFrames(scoring, has_own_labels=task.class_map is None)
        measurement = evaluate(model, frames, _saved(job, scoring), progress, "", task.class_map, worst.add, scoring)
        if task.fps or task.timed_frames:
            few = [sample.frame_bgr for sample in frames.spread(_REPLAYED_FRAMES)]
            measurement = replace(
                measurement, timing=replay(model, few, task.timed_frames or len(frames), task.fps, progress)
            )
        memory_mb, failure = peak_memory_mb(), None
        try:
            model.self_test()  # Last, so that a file that fails it still has its figures.
        except SelfTestError as error:
            failure = str(error)
    counted = file.card.quantisation is not None and runtime.has_census(job.settings)
    fused = runtime.count_integer_convolutions(file) if counted else None
    return Measured(model.in_use, load_ms, measurement, memory_mb, worst.pictures(), fused, failure)


def _explain(job: Job, task: Explain, frames: Frames) -> str | None:
    assert job.reference is not None and job.masks is not None
    ours, sample = Side(_candidate(job), registry.find(job.runtime), job.settings), frames[task.frame_index]
    expected = (scoring := scoring_for(ours.file.card, ours.precision)).load(Path(job.masks) / sample.name, sample)
    with open_model(ours.file, ours.runtime, ours.settings) as model:
        if cause := scoring.likely_cause(model, sample.frame_bgr, expected):
            return cause
    if job.reference.kind is None:
        return None
    theirs = _reference(job)
    if theirs.file.card.source_sha256 != ours.file.card.source_sha256:
        return f"It was made from other weights than {job.reference.path}: one of the two has stale weights."
    return diff(ours, theirs, sample.frame_bgr).fault


def main() -> None:
    with take_stdout() as channel:

        def send(message: Message) -> None:
            channel.write(msgspec.json.encode(message) + b"\n")

        try:
            send(run(msgspec.json.decode(sys.stdin.buffer.read(), type=Job), lambda stage, done: send(Advanced(done))))
        except AdsError as error:
            send(Failed(type(error).__name__, str(error)))
