"""Turns what a worker measured into a result, with its checks."""

from dataclasses import dataclass, field, replace

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.bench import gate
from ads.bench.baseline import baseline_keys
from ads.bench.job import Measured
from ads.bench.limits import BASELINE_LATENCY, Limits
from ads.bench.plan import BenchPlan
from ads.bench.report import HeadFigures, Result
from ads.heads.accuracy import Accuracy
from ads.heads.head import Head, RunOptions
from ads.heads.registry import heads_of
from ads.heads.scoring import Scoring
from ads.measure.budget import Cost, cost_of
from ads.measure.checks import Check
from ads.measure.evaluate import HeadMeasurement
from ads.spec.precision import FP32, PRECISIONS


@dataclass
class ResultJudge:
    plan: BenchPlan
    notes: list[str] = field(default_factory=list)
    """What the verdicts so far do not cover."""
    _fp32_accuracy: dict[str, Accuracy] = field(default_factory=dict)
    """By head. With no reference, this run's FP32 shows what a lower precision costs."""

    def judge(self, result: Result, file: ModelFile, outcome: Measured, is_own_reference: bool) -> Result:
        """Fill in `result`, which so far says only what ran."""
        precision = PRECISIONS[outcome.precision]
        has_crf = (
            "crf" in result.options
        )  # The CRF changes masks on purpose, so then only accuracy and time are judged.
        heads = heads_of(file.card, RunOptions(self.plan.request.score_threshold))
        scorings = {name: head.scoring(precision) for name, head in heads.items()}
        limits = {name: self._limits(file, name, scorings[name]) for name in heads}
        figures = {}
        for name, measured in outcome.measurement.heads.items():
            figures[name] = HeadFigures(score_threshold=scorings[name].score_threshold, accuracy=measured.accuracy)
            if not has_crf and not is_own_reference:
                figures[name] = replace(
                    figures[name],
                    accuracy_drop=self._drop(name, measured, scorings[name], limits[name]),
                    parity=measured.parity,
                    parity_beyond_ties=measured.parity_beyond_ties,
                )
            if precision is FP32 and not has_crf and measured.accuracy is not None:
                self._fp32_accuracy.setdefault(name, measured.accuracy)
        result = _with_resources(result, outcome, len(self.plan.workload)).with_figures(figures)

        checks = []
        for name, head in heads.items():
            found = [] if has_crf else gate.check_against_reference(figures[name], scorings[name], limits[name])
            found += gate.check_accuracy(figures[name].accuracy, scorings[name].metric, limits[name])
            found += self._against_baseline(result, head, limits[name])
            checks += [check.about(head) for check in found]
            self.notes += map(head.about, gate.head_notes(figures[name], precision.is_quantised and not has_crf))
        checks += self._check_run(result)
        checks.append(Check.of("self-test", not outcome.self_test_failure, outcome.self_test_failure or "it passes"))
        if result.variant == "fp16" and outcome.in_use.precision != "fp16":
            self.notes.append(f"{result.runtime} computed the fp16 file in {outcome.in_use.precision}, unlike a GPU.")
        return replace(result, checks=checks)

    def _limits(self, file: ModelFile, name: str, scoring: Scoring) -> Limits:
        quantisation = file.card.quantisation
        budget = quantisation.heads[name].budget if quantisation else None
        return self.plan.gate.head_limits(name, file.card.variant, scoring.parity_limits, budget)

    def _drop(self, name: str, measured: HeadMeasurement, scoring: Scoring, limits: Limits) -> Cost | None:
        exact = measured.reference_accuracy
        if exact is None and scoring.precision is not FP32:
            exact = self._fp32_accuracy.get(name)
        if exact is None or measured.accuracy is None:
            return None
        return cost_of(exact, measured.accuracy, limits.budget(scoring.metric), scoring.precision.is_quantised)

    def _against_baseline(self, result: Result, head: Head, limits: Limits) -> list[Check]:
        metric = head.accuracy_type.metric
        if self.plan.baseline is None:
            return gate.unchecked(baseline_keys(metric), limits, f"give {option('baseline')}")
        checks, notes = self.plan.baseline.check_accuracy(result, head.name, metric, limits)
        self.notes += map(head.about, notes)
        return checks

    def _check_run(self, result: Result) -> list[Check]:
        limits = self.plan.gate.run_limits(result.variant)
        checks = list(gate.check_resources(result, limits))
        if self.plan.baseline is None:
            return checks + gate.unchecked([BASELINE_LATENCY], limits, f"give {option('baseline')}")
        against_baseline, notes = self.plan.baseline.check_latency(result, limits)
        self.notes += notes
        return checks + against_baseline + self.plan.baseline.check_heads(result)


def _with_resources(result: Result, outcome: Measured, frames: int) -> Result:
    measured = outcome.measurement
    return replace(
        result,
        frames=frames,
        frames_sha256=measured.frames_sha256,
        latency_ms=measured.timing.latency_ms,
        deadlines=measured.timing.deadlines,
        load_ms=outcome.load_ms,
        first_frame_ms=measured.first_frame_ms,
        cpu_ms=measured.timing.cpu_ms,
        peak_memory_mb=outcome.peak_memory_mb,
        in_use=outcome.in_use,
        integer_convolutions=outcome.integer_convolutions,
    )
