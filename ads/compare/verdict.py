"""Judges a later model against the first, by the rules by which bench judges a run against its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ads.base.arguments import option
from ads.base.text import some_of
from ads.bench.baseline import Baseline
from ads.bench.environment import describe_environment
from ads.bench.gate_file import BASELINE_LATENCY, RUN_KEYS, GatedHead, GateFile, Scope
from ads.bench.head_limits import HeadLimits
from ads.bench.report import Report, Result
from ads.bench.resources import check_deadlines, check_resources
from ads.compare.candidates import Candidate, all_heads
from ads.datasets.class_map import ClassMap
from ads.measure.budget import OTHERS, drop_keys
from ads.measure.checks import Check
from ads.measure.evaluate import WHOLE_SET
from ads.measure.head_checks import check_accuracy, check_frame_count, unchecked
from ads.measure.limits import BASELINE, REFERENCE_KEYS, Limits
from ads.measure.slice_checks import held_in_slice
from ads.spec.precision import FP32

_MEDIAN_KEY = "max_p50_ms"
_CHECKED_RUN_KEYS = (_MEDIAN_KEY, BASELINE_LATENCY, "max_missed_deadlines")
_BENCH_ONLY = "only `ads bench` measures it"


def read_gate(
    path: Path | None,
    later: Candidate,
    candidates: Sequence[Candidate],
    class_maps: Mapping[str, Mapping[str, ClassMap]],
) -> GateFile:
    """Read the file for one later model. It may name the heads and the classes of any of the models."""
    gated = {}
    for name, head in all_heads(candidates).items():
        own = [label for each in candidates if name in each.heads for label in each.heads[name].labels.names]
        scored = [label for class_map in class_maps.get(name, {}).values() for label in class_map.names]
        gated[later.heads.get(name, head).name] = GatedHead(head.kind, head.accuracy_type.metric, own, scored or own)
    return GateFile(Scope(gated)) if path is None else GateFile.read(path, gated)


def as_report(results: list[Result]) -> Report:
    """Put results into bench's report, which knows the verdict that their checks add up to."""
    environment = describe_environment()
    return Report(
        passed=False, data="", reference=None, notes=[], skipped={}, environment=environment, results=results
    ).concluded()


class Judge:
    """Each result has its figures in `heads`, by the names that the heads have in the comparison."""

    def __init__(self, first_name: str, first: Result, later: Candidate, result: Result, gate: GateFile) -> None:
        self.notes: list[str] = []
        self._result = result
        self._gate = gate
        self._limits = {
            name: HeadLimits(head, head.scoring(later.side.precision), gate) for name, head in later.heads.items()
        }
        # A baseline is looked up by runtime and variant, and here two variants may be compared.
        report = as_report([replace(first, variant=result.variant)])
        self._baseline = Baseline(first_name, first.sha256, report, report.environment)

    def checks(self) -> list[Check]:
        checks = []
        for name, limits in self._limits.items():
            checks += [check.about(limits.head) for check in self._check_head(name, WHOLE_SET)]
        for slice_name in self._result.slices:
            checks += [check.in_slice(slice_name) for check in self._check_slice(slice_name)]
        return [*checks, *self._missing_slices(), *self._check_run()]

    def _check_head(self, name: str, slice_name: str) -> list[Check]:
        limits = self._limits[name]
        in_force = limits.of(slice_name)
        metric = limits.scoring.metric
        figures = self._result.in_slice(slice_name).figures_of(name)
        drop = self._baseline.drop(self._result, name, slice_name, figures, in_force.budget(metric, BASELINE))
        figures = replace(figures, baseline_drop=drop)
        checks = check_accuracy(figures, metric, in_force)
        checks += unchecked([*REFERENCE_KEYS, *drop_keys(metric)], in_force, _BENCH_ONLY)
        if slice_name != WHOLE_SET:
            checks += self._baseline.check_slice(figures, metric, in_force)
            return held_in_slice(checks, figures, self._result.frames, limits.scoring, in_force)

        result = replace(self._result, heads={name: figures})
        against_first, notes = self._baseline.check_accuracy(result, name, metric, in_force)
        if drop is not None:
            rare = [label for label, fraction in drop.classes.items() if fraction is None]
            if rare:
                notes.append(f"Too few labels to judge: {some_of(rare)}.")
            if limits.scoring.precision is not FP32:
                checks += check_frame_count(figures.labelled_frames)
        self.notes += map(limits.head.about, notes)
        return against_first + checks

    def _check_slice(self, slice_name: str) -> list[Check]:
        is_named = any(name.casefold() == slice_name.casefold() for name in self._gate.slices)
        checks = []
        for name, limits in self._limits.items():
            for check in self._check_head(name, slice_name):
                # Not every slice shows every class, so a limit for all slices holds in those that do.
                lacks_class = check.outcome == "unchecked" and "." in check.name
                if is_named or not lacks_class:
                    checks.append(check.about(limits.head))
        run_limits = Limits({})
        for scope in self._gate.scopes_of(slice_name):
            run_limits = scope.for_run(self._result.variant, run_limits)
        return checks + unchecked(RUN_KEYS, run_limits, _BENCH_ONLY)

    def _missing_slices(self) -> list[Check]:
        found = {name.casefold() for name in self._result.slices}
        reason = (
            f"no frame is in that slice, but in {some_of(list(self._result.slices))}. "
            f"Add frames, or name them in {option('slices')}"
        )
        missing = [name for name in self._gate.slices if name != OTHERS and name.casefold() not in found]
        return [Check.unchecked(f"slices.{name}", reason) for name in missing]

    def _check_run(self) -> list[Check]:
        """A turn keeps its best call, so of the limits on latency only those on the median can be checked."""
        result = self._result
        limits = self._gate.run_limits(result.variant)
        checks, notes = self._baseline.check_latency(result, limits)
        self.notes += notes
        if _MEDIAN_KEY in limits.values:
            checks += check_resources(result, Limits({_MEDIAN_KEY: limits.values[_MEDIAN_KEY]}))
        checks += check_deadlines(result.deadlines, limits)
        checks += unchecked([key for key in RUN_KEYS if key not in _CHECKED_RUN_KEYS], limits, _BENCH_ONLY)
        return checks + self._baseline.check_heads(result, self._limits.keys())
