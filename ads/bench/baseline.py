"""Compares a run with the report of the last release."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.base.text import some_of
from ads.bench.environment import MACHINE_KEYS, Environment, describe_environment
from ads.bench.gate_file import BASELINE_LATENCY
from ads.bench.report import Report, Result, read_report
from ads.heads.accuracy import Metric
from ads.measure.budget import Cost, cost_of, drop_keys
from ads.measure.checks import Check
from ads.measure.evaluate import WHOLE_SET
from ads.measure.figures import HeadFigures
from ads.measure.head_checks import check_drop, unchecked
from ads.measure.limits import BASELINE, Limits
from ads.spec.origin import Budget

BASELINE_CHECK = "baseline"


def baseline_keys(metric: Metric) -> tuple[str, str]:
    return drop_keys(metric, BASELINE)


@dataclass(frozen=True)
class Baseline:
    name: str
    sha256: str | None
    report: Report
    environment: Environment
    """That of this run."""

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        report, sha256 = read_report(path)
        if not report.passed:
            raise InputError(
                f"{path} is the report of a run that did not pass, so it is no baseline. "
                f"Give {option('baseline')} the report of the last release that did."
            )
        return cls(str(path), sha256, report, describe_environment())

    def earlier(self, result: Result) -> Result | None:
        return next((each for each in self.report.results if each.title == result.title and each.latency_ms), None)

    def not_compared(self, results: Sequence[Result]) -> dict[str, str]:
        """Return the results that only one of the two runs has, each with a reason."""
        reasons = {each.title: f"{self.name} has no such result" for each in results if not self.earlier(each)}
        titles = {each.title for each in results}
        missing = [each.title for each in self.report.results if each.title not in titles]
        return reasons | dict.fromkeys(missing, f"{self.name} has it, and this run has not")

    def check_heads(self, result: Result, head_names: Collection[str]) -> list[Check]:
        """A release must not lose a head unnoticed."""
        earlier = self.earlier(result)
        lost = [name for name in earlier.heads if name not in head_names] if earlier else []
        if not lost:
            return []
        reason = f"{self.name} has the head {', '.join(lost)}, and this model has not"
        return [Check.unchecked("baseline_heads", reason)]

    def check_latency(self, result: Result, limits: Limits) -> tuple[list[Check], list[str]]:
        """Return the checks, and notes on what was not compared."""
        earlier = self.earlier(result)
        if earlier is None or earlier.latency_ms is None or result.latency_ms is None:
            return unchecked([BASELINE_LATENCY], limits, f"{self.name} has no such result"), []
        obstacle = self._why_not_timed(earlier, result)
        if obstacle is not None:
            checks = unchecked(
                [BASELINE_LATENCY], limits, f"{self.name} {obstacle}. Bench it here with the same options"
            )
            return checks, [f"Latency was not compared with {self.name}, since it {obstacle}."]
        before = earlier.latency_ms.p50
        now = result.latency_ms.p50
        limit = limits.values[BASELINE_LATENCY]
        change = f"latency p50 is {now:.2f} ms, {now / before:.2f} times the baseline's {before:.2f}"
        return [Check.of(BASELINE_LATENCY, now <= limit * before, f"{change}, and may be {limit:g} times")], []

    def drop(self, result: Result, head: str, slice_name: str, now: HeadFigures, budget: Budget) -> Cost | None:
        """Return what a head has lost since the baseline. None if the two cannot be compared."""
        before = self._figures(result, head, slice_name)
        if before is None or before.accuracy is None or now.accuracy is None or self._mismatch(result, before, now):
            return None
        return cost_of(before.accuracy, now.accuracy, budget)

    def check_accuracy(
        self, result: Result, head: str, metric: Metric, limits: Limits
    ) -> tuple[list[Check], list[str]]:
        """Return the checks of one head's accuracy, and notes on what was not compared."""
        keys = baseline_keys(metric)
        if self.earlier(result) is None:
            return unchecked(keys, limits, f"{self.name} has no such result"), []
        now = result.figures_of(head)
        before = self._figures(result, head, WHOLE_SET)
        is_new_head = (
            before is not None and result.heads and not self.report.head_names[0] and _share_no_class(before, now)
        )
        if before is None or is_new_head:
            reason = f"{self.name} has no such head"
            return unchecked(keys, limits, reason), [f"Accuracy was not compared, since {reason}."]
        mismatch = self._mismatch(result, before, now)
        if mismatch is None and before.accuracy is None:
            note = f"Accuracy was not compared, since {self.name} was measured without labels."
            return unchecked(keys, limits, f"{self.name} has no accuracy"), [note]
        if before.accuracy is None or now.accuracy is None or now.baseline_drop is None:
            reason = f"{self.name} was measured {mismatch or 'on other classes'}. Bench the last release on these"
            return [Check.unchecked(keys[0], reason)], []

        checks = check_drop(now.baseline_drop, metric, limits, "the baseline", BASELINE)
        lost = [name for name, count in before.accuracy.counts.items() if count and name not in now.accuracy.counts]
        if lost:
            reason = f"{self.name} has the class {some_of(lost)}, and this model has not"
            checks.append(Check.unchecked("baseline_classes", reason))
        added = [name for name in now.accuracy.counts if name not in before.accuracy.counts]
        return checks, [f"New since {self.name}, and so not compared: {some_of(added)}."] if added else []

    def check_slice(self, figures: HeadFigures, metric: Metric, limits: Limits) -> list[Check]:
        if figures.baseline_drop is None:
            return unchecked(baseline_keys(metric), limits, f"{self.name} has no accuracy on these frames")
        return check_drop(figures.baseline_drop, metric, limits, "the baseline", BASELINE)

    def _figures(self, result: Result, head: str, slice_name: str) -> HeadFigures | None:
        earlier = self.earlier(result)
        if earlier is None or slice_name not in (WHOLE_SET, *earlier.slices):
            return None
        of_slice = earlier.in_slice(slice_name)
        # Where one of the two has a single head, its classes and its labels tell whether it is this one.
        return of_slice.heads.get(head) if of_slice.heads else of_slice

    def _mismatch(self, result: Result, before: HeadFigures, now: HeadFigures) -> str | None:
        """Say how the two runs' evidence differs. The first reports have one hash only, of the names and the labels."""
        earlier = self.earlier(result)
        has_same_names = earlier is not None and earlier.frames_sha256 == result.frames_sha256
        has_other_pixels = before.pixels_sha256 not in (None, now.pixels_sha256)
        if has_other_pixels and has_same_names:
            return "on other pixels, under the same names"
        if before.accuracy is None:
            return None
        if now.accuracy is None or has_other_pixels or (earlier is not None and earlier.frames != result.frames):
            return "on other frames"
        if before.score_threshold != now.score_threshold:
            return "at another threshold"
        if before.accuracy.counts.keys() != now.accuracy.counts.keys():
            return None  # A new class changes the labels, and may take pixels from the others.
        has_same_labels = has_same_names if before.labels_sha256 is None else before.labels_sha256 == now.labels_sha256
        is_reordered = before.labels_sha256 is not None and list(before.accuracy.counts) != list(now.accuracy.counts)
        if (has_same_labels or is_reordered) and before.accuracy.counts == now.accuracy.counts:
            return None
        return "on other frames or labels"

    def _why_not_timed(self, earlier: Result, result: Result) -> str | None:
        differing = [key for key in MACHINE_KEYS if self.report.environment.get(key) != self.environment[key]]
        if differing:
            return f"is from another machine (its {' and '.join(differing)} differ)"
        if _way_of_timing(earlier) != _way_of_timing(result):
            return f"was timed on another device, with other threads or at another {option('fps')}"
        return None


def _share_no_class(before: HeadFigures, now: HeadFigures) -> bool:
    if before.accuracy is None or now.accuracy is None:
        return False
    return before.accuracy.metric != now.accuracy.metric or before.accuracy.counts.keys().isdisjoint(
        now.accuracy.counts
    )


def _way_of_timing(result: Result) -> object:
    place = (result.in_use.device, result.in_use.threads) if result.in_use else None
    return place, result.deadlines.fps if result.deadlines else None
