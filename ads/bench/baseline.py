"""Compares a run with the report of the last release."""

from dataclasses import dataclass
from pathlib import Path

from ads.base.arguments import option
from ads.bench.environment import MACHINE_KEYS, Environment
from ads.bench.gate import check_drop, unchecked
from ads.bench.limits import BASELINE, BASELINE_LATENCY, Limits
from ads.bench.report import Report, Result
from ads.heads.accuracy import Metric
from ads.measure.budget import cost_of, drop_keys
from ads.measure.checks import Check


def baseline_keys(metric: Metric) -> tuple[str, str]:
    return drop_keys(metric, BASELINE)


@dataclass(frozen=True)
class Baseline:
    path: Path
    report: Report
    environment: Environment
    """That of this run."""

    def earlier(self, result: Result) -> Result | None:
        return next((each for each in self.report.results if each.title == result.title and each.latency_ms), None)

    def check_heads(self, result: Result) -> list[Check]:
        """A release must not lose a head unnoticed."""
        earlier = self.earlier(result)
        lost = [name for name in earlier.heads if name not in result.heads] if earlier else []
        if not lost:
            return []
        return [
            Check.unchecked("baseline_heads", f"{self.path} has the head {', '.join(lost)}, and this model has not")
        ]

    def check_latency(self, result: Result, limits: Limits) -> tuple[list[Check], list[str]]:
        """Return the checks, and notes on what was not compared."""
        earlier = self.earlier(result)
        if earlier is None or earlier.latency_ms is None or result.latency_ms is None:
            reason = f"{self.path} has no such result"
            return unchecked([BASELINE_LATENCY], limits, reason), [f"{result.title} was not compared, since {reason}."]
        obstacle = self._why_not_timed(earlier, result)
        if obstacle is not None:
            return [], [f"Latency was not compared with {self.path}, since {obstacle}."]
        before = earlier.latency_ms.p50
        now = result.latency_ms.p50
        limit = limits.values[BASELINE_LATENCY]
        change = f"latency p50 is {now:.2f} ms, {now / before:.2f} times the baseline's {before:.2f}"
        return [Check.of(BASELINE_LATENCY, now <= limit * before, f"{change}, and may be {limit:g} times")], []

    def check_accuracy(
        self, result: Result, head: str, metric: Metric, limits: Limits
    ) -> tuple[list[Check], list[str]]:
        """Return the same for the accuracy of one head."""
        keys = baseline_keys(metric)
        earlier = self.earlier(result)
        if earlier is None:
            return unchecked(keys, limits, f"{self.path} has no such result"), []
        now = result.figures_of(head)
        # Where one of the two has a single head, its classes and its labels below tell whether it is this one.
        before = earlier.heads.get(head) if earlier.heads else earlier
        if before is None:
            reason = f"{self.path} has no such head"
            return unchecked(keys, limits, reason), [f"Accuracy was not compared, since {reason}."]
        if before.accuracy is None:
            note = f"Accuracy was not compared, since {self.path} was measured without labels."
            return unchecked(keys, limits, f"{self.path} has no accuracy"), [note]
        same_job = (earlier.frames_sha256, before.score_threshold) == (result.frames_sha256, now.score_threshold)
        if now.accuracy is None or not same_job or before.accuracy.counts != now.accuracy.counts:
            other = f"{self.path} was measured on other frames or classes, or at another threshold"
            return [Check.unchecked(keys[0], f"{other}. Bench the last release on these")], []
        drop = cost_of(before.accuracy, now.accuracy, limits.budget(metric, BASELINE), rare_in_mean=False)
        return check_drop(drop, metric, limits, "the baseline", BASELINE), []

    def _why_not_timed(self, earlier: Result, result: Result) -> str | None:
        differing = [key for key in MACHINE_KEYS if self.report.environment.get(key) != self.environment[key]]
        if differing:
            return f"it is from another machine (its {' and '.join(differing)} differ)"
        if _way_of_timing(earlier) != _way_of_timing(result):
            return f"it was timed on another device, with other threads or at another {option('fps')}"
        return None


def _way_of_timing(result: Result) -> object:
    place = (result.in_use.device, result.in_use.threads) if result.in_use else None
    return place, result.deadlines.fps if result.deadlines else None
