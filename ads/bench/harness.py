"""Runs the reference and then each runtime, one process at a time, and gathers the report."""

import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from ads.artifact.model_file import ModelFile
from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError, NonFiniteError, UnavailableError
from ads.base.progress import Progress, silent
from ads.bench.candidates import Candidate
from ads.bench.environment import describe_environment
from ads.bench.job import AnyJob, Done, ExplainJob, Failed, Measured, MeasureJob, Outcome, RecordJob
from ads.bench.limits import PARITY_KEYS
from ads.bench.plan import BenchPlan, make_plan
from ads.bench.process import run_in_process
from ads.bench.reference import ModelReference, NoReference, SavedReference
from ads.bench.report import Report, Result
from ads.bench.request import BenchRequest
from ads.bench.verdict import ResultJudge
from ads.heads.registry import heads_of
from ads.measure.checks import Check, check_name
from ads.measure.worst_frames import WorstFrame
from ads.spec.card import Card


@dataclass(frozen=True)
class BenchRun:
    report: Report
    card: Card
    worst_frames: dict[tuple[str, str], list[WorstFrame]]
    """By the title of the result and the name of the head."""


def bench(request: BenchRequest, progress: Progress = silent) -> BenchRun:
    """Bad input raises. A runtime that fails is a result, beside those of the others."""
    plan = make_plan(request)
    harness = _Harness(plan, progress)
    with tempfile.TemporaryDirectory(prefix="ads-bench-") as scratch:
        harness.find_answers(Path(scratch))
        for file in plan.files:
            for candidate in plan.candidates:
                harness.run_candidate(candidate, file)
        if not harness.results:
            raise UnavailableError(" ".join(["No runtime can run here.", *harness.skipped.values()]))
        if request.save_reference is not None and harness.answers is not None:
            files.copy_folder(Path(scratch), request.save_reference)
    return BenchRun(harness.report(), plan.files[0].card, harness.worst_frames)


class _Harness:
    def __init__(self, plan: BenchPlan, progress: Progress) -> None:
        self.answers: SavedReference | None = None
        self.results: list[Result] = []
        self.skipped: dict[str, str] = {}
        self.worst_frames: dict[tuple[str, str], list[WorstFrame]] = {}
        self._plan = plan
        self._progress = progress
        self._judge = ResultJudge(plan)
        self._checks = list(plan.checks)

    def find_answers(self, scratch: Path) -> None:
        """Take the reference's saved answers, or run it and save them in `scratch`."""
        reference = self._plan.reference
        if isinstance(reference, SavedReference):
            self.answers = reference
        elif isinstance(reference, ModelReference):
            answers = SavedReference(scratch)
            job = RecordJob(reference, answers, request=self._plan.request, file=self._plan.files[0].path)
            outcome = self._run(job, "Running the reference")
            if isinstance(outcome, Failed):
                self._checks.append(
                    _failure("reference runs", outcome, f"The reference, {reference.description}, failed. ")
                )
            else:
                self.answers = answers

    def run_candidate(self, candidate: Candidate, file: ModelFile) -> None:
        name = candidate.choice.name
        variant = file.card.variant
        if name in self.skipped or (file is not self._plan.files[0] and variant not in candidate.variants):
            return
        job = MeasureJob(name, candidate.choice.settings, self.answers, request=self._plan.request, file=file.path)
        stage = f"{candidate.choice}, {variant}"
        outcome: Outcome = Failed(UnavailableError.__name__, candidate.obstacle or "")
        if candidate.obstacle is None:
            outcome = self._run(job, f"Running {stage}", candidate.python)
        if isinstance(outcome, Failed) and outcome.error == UnavailableError.__name__ and not candidate.required:
            ran_another_variant = any(result.runtime == name for result in self.results)
            self.skipped[f"{name}, {variant}" if ran_another_variant else name] = outcome.message
            return
        result = self._result(job, file, outcome)
        self.results.append(replace(result, cause=self._cause(result, candidate, file, stage)))
        if self._plan.request.crf and isinstance(outcome, Measured):
            job = msgspec.structs.replace(job, crf=True, answers=None)
            outcome = self._run(job, f"Running {stage}, with the CRF", candidate.python)
            self.results.append(self._result(job, file, outcome))

    def report(self) -> Report:
        plan = self._plan
        notes = [*plan.notes, *self._judge.notes]
        own = [result for result in self.results if self._is_own_reference(result)]
        notes += [f"{result.title} is its own reference, so it has no parity." for result in own]
        description = sha256 = None
        if isinstance(plan.reference, NoReference):
            notes.insert(0, f"Parity was not checked: {plan.reference.reason}. Give {option('reference')} to check it.")
        elif self.answers is not None and own != self.results:
            description = plan.reference.description
            sha256 = plan.reference.sha256 if isinstance(plan.reference, ModelReference) else None
        checks = list(self._checks)
        if plan.baseline is not None and not any(map(plan.baseline.earlier, self.results)):
            checks.append(
                Check.unchecked("the baseline", f"{plan.baseline.path} has none of these runtimes and variants")
            )
        for file in plan.files:
            if not any(result.file == str(file.path) for result in self.results):
                notes.append(f"{file.path} was not checked, since none of these runtimes runs it.")
                if file.card.variant in plan.gate.variants:
                    checks.append(Check.unchecked(f"[{file.card.variant}]", "none of these runtimes runs that variant"))
        report = Report(
            passed=False,
            data=plan.workload.description,
            reference=description,
            reference_sha256=sha256,
            checks=checks,
            notes=list(dict.fromkeys(notes)),
            skipped=self.skipped,
            environment=describe_environment(),
            results=self.results,
        )
        return replace(report, passed=report.exit_code == 0)

    def _run(self, job: AnyJob, stage: str, python: str | None = None) -> Outcome:
        outcome = run_in_process(job, partial(self._progress, stage), self._plan.request.timeout, python)
        has_nothing_to_report = not self.results and not isinstance(job, ExplainJob)
        if isinstance(outcome, Failed) and outcome.error == InputError.__name__ and has_nothing_to_report:
            raise InputError(outcome.message)
        return outcome

    def _result(self, job: MeasureJob, file: ModelFile, outcome: Outcome) -> Result:
        options = {**job.settings.options, "crf": True} if job.crf else job.settings.options
        result = Result(job.runtime, file.card.variant, str(file.path), files.sha256(file.content), options)
        if isinstance(outcome, Failed):
            return replace(result, checks=[_failure("runs", outcome)])
        if isinstance(outcome, Measured):
            for name, measured in outcome.measurement.heads.items():
                self.worst_frames[result.title, name] = measured.worst_frames
            return self._judge.judge(result, file, outcome, self._is_own_reference(result))
        return result

    def _cause(self, result: Result, candidate: Candidate, file: ModelFile, stage: str) -> str | None:
        """Look for the cause in each head whose parity failed."""
        causes = []
        for name, head in heads_of(file.card).items():
            parity = result.figures_of(name).parity
            keys = tuple(check_name(head, key) for key in PARITY_KEYS)
            has_failed = any(check.name.startswith(keys) and check.outcome == "failed" for check in result.checks)
            if not has_failed or parity is None or self.answers is None:
                continue
            job = ExplainJob(
                candidate.choice.name,
                candidate.choice.settings,
                self.answers,
                self._plan.reference,
                name,
                parity.worst_frame_index,
                request=self._plan.request,
                file=file.path,
            )
            found = self._run(job, f"Looking for the cause on {stage}", candidate.python)
            if isinstance(found, Done) and found.cause:
                causes.append(head.about(found.cause))
        return " ".join(causes) or None

    def _is_own_reference(self, result: Result) -> bool:
        reference = self._plan.reference
        if self.answers is None or not isinstance(reference, ModelReference):
            return False
        return (result.sha256, result.runtime) == (reference.sha256, reference.runtime)


def _failure(name: str, outcome: Failed, prefix: str = "") -> Check:
    """Scores that are not finite are the model's fault. After any other error, nothing is known about it."""
    return Check(name, "failed" if outcome.error == NonFiniteError.__name__ else "unchecked", prefix + outcome.message)
