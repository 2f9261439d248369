"""Runs the reference and then each runtime, one process at a time, and gathers the report."""

import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from ads.artifact.model_file import ModelFile
from ads.base import files
from ads.base.errors import InputError, NonFiniteError, UnavailableError
from ads.base.progress import Progress, silent
from ads.bench import gate
from ads.bench.baseline import unchecked
from ads.bench.candidates import Entrant
from ads.bench.environment import describe_environment
from ads.bench.job import Done, Explain, Failed, Job, Measured, Outcome, Record, Reference
from ads.bench.plan import Plan, Request, make_plan
from ads.bench.process import run_in_process
from ads.bench.report import Check, Report, Result
from ads.heads.confusion import Accuracy
from ads.measure.worst_frames import WorstFrame
from ads.spec.card import Labels


@dataclass(frozen=True)
class Run:
    report: Report
    labels: Labels
    worst_frames: dict[str, list[WorstFrame]]
    """By the title of the result."""


def bench(path: Path, request: Request, progress: Progress = silent) -> Run:
    """Bad input raises. A runtime that fails is a result, beside those of the others."""
    plan = make_plan(path, request)
    with tempfile.TemporaryDirectory(prefix="ads-bench-") as scratch:
        harness = _Harness(plan, progress, plan.job, list(plan.checks))
        harness.run_reference(scratch)
        for file in plan.files:
            for entrant in plan.entrants:
                harness.enter(entrant, file)
        if not harness.results:
            raise UnavailableError(" ".join(["No runtime can run here.", *harness.skipped.values()]))
        if request.save_reference is not None and harness.job.reference is not None:
            files.copy_folder(Path(scratch), request.save_reference)
    return Run(harness.report(), plan.files[0].card.labels, harness.worst_frames)


@dataclass
class _Harness:
    plan: Plan
    progress: Progress
    job: Job
    checks: list[Check]
    results: list[Result] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    worst_frames: dict[str, list[WorstFrame]] = field(default_factory=dict)

    def run_reference(self, scratch: str) -> None:
        if not isinstance(reference := self.plan.reference, Reference):
            return
        job = replace(self.job, reference=reference, masks=scratch if reference.kind else reference.path)
        outcome = (
            self._run(replace(job, task=Record(), file=str(self.plan.files[0].path)), "Running the reference")
            if reference.kind
            else Done()
        )
        if isinstance(outcome, Failed):
            self.checks.append(_failure("reference runs", outcome, f"The reference, {reference.description}, failed. "))
        else:
            self.job = job

    def enter(self, entrant: Entrant, file: ModelFile) -> None:
        name, variant = entrant.choice.name, file.card.variant
        if name in self.skipped or (file is not self.plan.files[0] and variant not in entrant.variants):
            return
        job = replace(self.job, file=str(file.path), runtime=name, settings=entrant.choice.settings)
        stage = f"{entrant.choice}, {variant}"
        if entrant.obstacle is None:
            outcome = self._run(job, f"Running {stage}", entrant.python)
        else:
            outcome = Failed(UnavailableError.__name__, entrant.obstacle)
        if isinstance(outcome, Failed) and outcome.kind == UnavailableError.__name__ and not entrant.required:
            ran = any(result.runtime == name for result in self.results)
            self.skipped[f"{name}, {variant}" if ran else name] = outcome.message
            return
        result = self._add(job, file, outcome)
        if result.parity and any(
            each.name.startswith(gate.PARITY_CHECKS) for each in result.checks if each.outcome == "failed"
        ):
            task = Explain(result.parity.worst_frame_index)
            found = self._run(replace(job, task=task), f"Looking for the cause on {stage}", entrant.python)
            self.results[-1] = replace(result, cause=found.cause if isinstance(found, Done) else None)
        if self.plan.request.crf and isinstance(outcome, Measured):
            job = replace(job, task=msgspec.structs.replace(job.task, crf=True), masks=None)
            self._add(job, file, self._run(job, f"Running {stage}, with the CRF", entrant.python), crf=True)

    def report(self) -> Report:
        plan, reference, checks = self.plan, self.job.reference, self.checks
        notes = [*plan.notes, *gate.notes(self.results)]
        if reference is not None:
            own = [each for each in self.results if (each.sha256, each.runtime) == (reference.sha256, reference.kind)]
            notes += [f"{each.title} is its own reference, so it has no parity." for each in own]
            reference = None if own == self.results else reference
        if isinstance(plan.reference, str):
            notes.insert(0, f"Parity was not checked: {plan.reference}. Give --reference to check it.")
        if (baseline := plan.baseline) is not None:
            notes += [note for result in self.results for note in baseline.notes(result)]
            if not any(map(baseline.earlier, self.results)):
                checks.append(
                    Check.unchecked("the baseline", f"{baseline.path} has none of these runtimes and variants")
                )
        for file in plan.files:
            if not any(result.file == str(file.path) for result in self.results):
                notes.append(f"{file.path} was not checked, since none of these runtimes runs it.")
                if file.card.variant in plan.gate.by_variant:
                    checks.append(Check.unchecked(f"[{file.card.variant}]", "none of these runtimes runs that variant"))
        report = Report(
            passed=False,
            data=plan.frames.description,
            reference=reference.description if reference else None,
            reference_sha256=reference.sha256 if reference else None,
            checks=checks,
            notes=list(dict.fromkeys(notes)),
            skipped=self.skipped,
            environment=describe_environment(),
            results=self.results,
        )
        return replace(report, passed=report.exit_code == 0)

    def _run(self, job: Job, stage: str, python: str | None = None) -> Outcome:
        outcome = run_in_process(job, partial(self.progress, stage), self.plan.request.timeout, python)
        if isinstance(outcome, Failed) and outcome.kind == InputError.__name__ and not self.results:
            raise InputError(outcome.message)
        return outcome

    def _add(self, job: Job, file: ModelFile, outcome: Outcome, crf: bool = False) -> Result:
        options = {**job.settings.options, **({"crf": True} if crf else {})}
        result = Result(job.runtime, file.card.variant, job.file, files.sha256(file.content), options)
        if isinstance(outcome, Measured):
            detector = file.with_score_threshold(job.score_threshold).card.detector
            result = replace(result, score_threshold=detector.score_threshold if detector else None)
            result = self._judged(_filled(result, outcome, len(self.plan.frames)), file, outcome)
            self.worst_frames[result.title] = outcome.worst_frames
        elif isinstance(outcome, Failed):
            result = replace(result, checks=[_failure("runs", outcome)])
        self.results.append(result)
        return result

    def _judged(self, result: Result, file: ModelFile, outcome: Measured) -> Result:
        # The precision that was asked for sets the limits, never one that a runtime chose by itself.
        precision = "fp16" if result.variant == "fp32" and result.options.get("precision") == "fp16" else result.variant
        budget = file.card.quantisation.budget if file.card.quantisation else None
        limits = self.plan.gate.limits(result.variant, precision, budget, file.card.task)
        exact = outcome.measurement.reference_accuracy or (self._exact_accuracy() if precision != "fp32" else None)
        if exact and result.accuracy and "crf" not in result.options:
            drop = gate.drop_in_accuracy(exact, result.accuracy, limits.max_class_drop_points, result.variant == "int8")
            result = replace(result, accuracy_drop=drop)
        reference = self.job.reference
        if reference and (result.sha256, result.runtime) == (reference.sha256, reference.kind):
            result = replace(result, parity=None, parity_beyond_ties=None, accuracy_drop=None)  # Its own reference.
        self_test = Check.of("self-test", not outcome.self_test_failure, outcome.self_test_failure or "it passes")
        against_baseline = (
            self.plan.baseline.check(result, limits) if self.plan.baseline else unchecked(limits, "give --baseline")
        )
        return replace(result, checks=[*gate.check(result, limits), self_test, *against_baseline])

    def _exact_accuracy(self) -> Accuracy | None:
        """With no reference, this run's FP32 shows what a lower precision costs."""
        exact = (each for each in self.results if each.variant == each.options.get("precision", "fp32") == "fp32")
        return next(filter(None, (each.accuracy for each in exact)), None)


def _failure(name: str, outcome: Failed, prefix: str = "") -> Check:
    return Check(name, "failed" if outcome.kind == NonFiniteError.__name__ else "unchecked", prefix + outcome.message)


def _filled(result: Result, outcome: Measured, frames: int) -> Result:
    measured = outcome.measurement
    return replace(
        result,
        frames=frames,
        frames_sha256=measured.frames_sha256,
        accuracy=measured.accuracy,
        parity=measured.parity,
        parity_beyond_ties=measured.parity_beyond_ties,
        latency_ms=measured.timing.latency_ms,
        deadlines=measured.timing.deadlines,
        load_ms=outcome.load_ms,
        first_frame_ms=measured.first_frame_ms,
        cpu_ms=measured.timing.cpu_ms,
        peak_memory_mb=outcome.peak_memory_mb,
        in_use=outcome.in_use,
        integer_convolutions=outcome.integer_convolutions,
    )
